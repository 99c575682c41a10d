"""What a GeoTIFF and its sidecars hold that neither xpool wrote nor a viewer can compute again."""

from collections.abc import Iterator
from contextlib import suppress
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from rasterio.errors import RasterioError

from xpool.boxes import MIB
from xpool.errors import UnavailableError
from xpool.formats.tiff.gdal_files import IMAGE, page_of, reading
from xpool.formats.tiff.reader import end_of_pixels, find_directories
from xpool.formats.writer import sidecar_of
from xpool.labels.attributes import own_steps
from xpool.storage import open_store
from xpool.storage.files import File
from xpool.storage.paths import StoragePath
from xpool_kernels import PoolingError

_MOST_BYTES = 64 * MIB
_CLASSES = ("GDALRasterAttributeTable", "CategoryNames")
_COMPUTED = ("STATISTICS_", "PyramidResamplingType")


def in_tiff(file: File, new: StoragePath | None) -> str | None:
    """xpool writes every directory ahead of the pixels, and an editor writes at the end."""
    try:
        with reading({IMAGE: file}) as raster:
            if not own_steps(raster.tags()):
                return None
            if raster.tags(ns="SUBDATASETS"):
                return "a page"
            end = end_of_pixels(raster)
            for offset in (one for one in find_directories(file)[0] if one >= end):
                with page_of(raster, offset) as page:
                    if page.shape == raster.shape:  # Otherwise it is an overview.
                        return "tags or a mask"
    except UnavailableError:
        raise
    except (PoolingError, RasterioError):  # A damaged file may be replaced.
        pass
    return None


def in_sidecars(target: StoragePath, new: StoragePath | None) -> str | None:
    """Publishing removes them, so they may hold only what can be computed again."""
    for ending in (".msk", ".vat.dbf"):
        if open_store(sidecar := target.with_name(target.name + ending)).is_file():
            return repr(sidecar.name)
    tiffs = [target] if open_store(target).is_file() else []
    if new:  # The sidecar is the new result's own if publishing was cut off.
        tiffs.append(new)
    sidecar = sidecar_of(target)
    if tiffs and open_store(sidecar).is_file() and all(_is_more_than(sidecar, t) for t in tiffs):
        return f"labels in {sidecar.name!r}"
    return None


def _is_more_than(sidecar: StoragePath, tiff: StoragePath) -> bool:
    """Whether an .aux.xml holds more than statistics and what the TIFF itself says."""
    if File.at(sidecar).size > _MOST_BYTES:
        return True
    said, table = _contents(tiff)
    try:
        found = ElementTree.fromstring(sidecar.read_bytes() or b"<PAMDataset/>")
        own = _classes(ElementTree.fromstring(table)) if table else []
    except ElementTree.ParseError:
        return True
    return _classes(found) not in ([], own) or not said.issuperset(_other_texts(found))


def _contents(tiff: StoragePath) -> tuple[set[str], str]:
    """Its texts, which GDAL may repeat in the sidecar, and the table that xpool gave it."""
    with suppress(RasterioError), reading({IMAGE: File.at(tiff)}) as raster:
        domains = [(band, ns) for band in (0, *raster.indexes) for ns in (None, "IMAGE_STRUCTURE")]
        tags = [text for band, ns in domains for text in raster.tags(band, ns).values()]
        texts = {text.strip() for text in (*tags, *raster.descriptions, *raster.units) if text}
        return texts, raster.tags(1).get("attribute_table", "")
    return set(), ""


def _classes(root: Element) -> list[str]:
    tables = (table for tag in _CLASSES for table in root.iter(tag))
    return [(one.text or "").strip() for table in tables for one in table.iter() if not len(one)]


def _other_texts(element: Element) -> Iterator[str]:
    if element.tag in (*_CLASSES, "Histograms") or element.get("key", "").startswith(_COMPUTED):
        return
    if text := (element.text or "").strip():
        yield text
    elif element.tag in ("Entry", "GCP"):  # These keep their values in attributes.
        yield str(element.attrib)
    for child in element:
        yield from _other_texts(child)
