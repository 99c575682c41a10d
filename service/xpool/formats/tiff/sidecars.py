"""The files beside a TIFF that hold its mask, its metadata or its place on the ground."""

from contextlib import ExitStack
from typing import Any
from uuid import uuid4

import rasterio
from rasterio.io import MemoryFile

from xpool.formats.placing import Placement
from xpool.formats.tiff.directories import DirectoryReader
from xpool.formats.tiff.gdal_files import HANDLERS, IMAGE, TiffFiles, reading
from xpool.formats.variables import check_declared
from xpool.schema.formats import TIFF
from xpool.storage import open_store
from xpool.storage.files import File
from xpool_kernels import PoolingError

_MASK, DBASE = f"{IMAGE}.msk", f"{IMAGE}.vat.dbf"
_PLACING_TAGS = {33922, 34264}  # Tie points, and a transform.


def placement(raster: Any, files: TiffFiles) -> Placement:
    """What the TIFF says, and where it is silent, what a world, TAB or RPC file says."""
    own = _placement(raster)
    texts = {name: file for name, file in files.items() if not name.startswith(IMAGE)}
    if not texts:
        return own
    beside = _of_stand_in(texts)
    is_placed = not own.transform.is_identity or own.gcps[0]
    grid = own if is_placed else beside._replace(crs=own.crs or beside.crs)
    return grid._replace(rpcs=beside.rpcs or own.rpcs)


def _placement(raster: Any) -> Placement:
    return Placement(raster.crs, raster.transform, raster.gcps, raster.rpcs)


def _of_stand_in(texts: TiffFiles) -> Placement:
    """Through rasterio's opener GDAL finds a text file empty, so these are read from memory."""
    folder = uuid4().hex
    with HANDLERS, rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="NO"), ExitStack() as stack:
        image = stack.enter_context(MemoryFile(dirname=folder, filename=IMAGE))
        image.open("GTiff", width=1, height=1, count=1, dtype="uint8").close()
        for name, file in texts.items():
            with file.open() as stream:
                stack.enter_context(MemoryFile(stream.read(), dirname=folder, filename=name))
        return _placement(stack.enter_context(image.open("GTiff")))


def with_sidecars(file: File) -> TiffFiles:
    files = {IMAGE: file}
    for name, seen_as in _sidecars(file).items():
        path, roots = file.store.path.with_name(name), file.store.roots
        if roots:
            roots.check(path, name)
        sidecar = File.at(path, roots)
        if not sidecar.size:
            continue
        files[seen_as] = sidecar
        if seen_as != _MASK:
            check_declared(8 * sidecar.size, f"{name!r}, once parsed,", "Remove that file.")
    if _MASK in files:
        _check_mask(files[_MASK])
    return files


def _sidecars(file: File) -> dict[str, str]:
    """Their names, and those under which GDAL looks for them. External overviews are not read."""
    path, suffix = file.store.path, file.store.path.suffix
    worlds = [f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w"] if suffix else []
    endings = dict.fromkeys([*worlds, ".wld"], "image.wld")
    endings |= {ending: f"image{ending}" for ending in (".tab", ".rpb", "_rpc.txt")}
    own = {suffix + ending: IMAGE + ending for ending in (".aux.xml", ".msk", ".vat.dbf")}
    # On a web server each name costs a request.
    is_listed = file.store.can_list
    endings = endings | own if is_listed else {} if _is_placed(file) else endings
    wanted = {
        path.stem + spelling: seen_as
        for ending, seen_as in reversed(endings.items())
        for spelling in (ending.upper(), ending.lower(), ending)
    }
    wanted |= {path.stem + ending: seen_as for ending, seen_as in own.items()}
    there = open_store(path.parent).present(wanted, path.stem) - {path.name}
    return {name: seen_as for name, seen_as in wanted.items() if name in there}


def _is_placed(file: File) -> bool:
    with file.open() as stream:
        reader = DirectoryReader(stream)
        return bool(reader.entries(reader.first(), _PLACING_TAGS, 0))


def _check_mask(mask: File) -> None:
    """GDAL would open it with any driver."""
    with mask.open() as stream:
        if not stream.read(4).startswith(TIFF):
            raise PoolingError(
                f"its mask {mask.store.path.name!r} is not a TIFF. Remove that file."
            )
    with reading({IMAGE: mask}):
        pass
