"""What a TIFF says of its pixels, as a variable's attributes."""

import json
import re
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
from rasterio.enums import ColorInterp
from rasterio.io import MemoryFile

from xpool.formats.tiff import attribute_tables
from xpool.formats.tiff.directories import DirectoryReader
from xpool.formats.tiff.gdal_files import HANDLERS, IMAGE, TiffFiles
from xpool.formats.tiff.sidecars import DBASE
from xpool.labels import fills, packing
from xpool.labels.attributes import Attributes, still_true, without
from xpool.labels.bands import PREMULTIPLIED, WHITE_IS_ZERO
from xpool.labels.decoding import ATTRIBUTES
from xpool.labels.references import KEYS

# Tags that describe the file, or name variables that are not here.
_NOT_ATTRIBUTES = re.compile("|".join([r"TIFFTAG_M..SAMPLE.*|NETCDF_.*|.*#.*", *KEYS]))
_MOST_WITH_TABLES = 256
_GDAL_METADATA = 42112
_DESCRIPTION = "TIFFTAG_IMAGEDESCRIPTION"
# tifffile's and OME's descriptions give the file's shape, and readers believe them.
_OF_THE_LAYOUT = re.compile(r'\{"shape"|shape=|<\?xml|<OME')


def attributes(raster: Any, files: TiffFiles, *, is_premultiplied: bool) -> Attributes:
    bands = [raster.tags(index) for index in raster.indexes]
    if "int" in raster.dtypes[0] and raster.count <= _MOST_WITH_TABLES and _may_have_tables(files):
        for tags, table in zip(bands, _tables(raster, files), strict=True):
            if table:
                tags["attribute_table"] = table
    shared = {
        key: text for key, text in bands[0].items() if all(one.get(key) == text for one in bands)
    }
    attrs = _tags(raster, raster.tags() | shared)
    own = [
        still_true(without(tags, *shared)) | _imagery(raster, band)
        for band, tags in zip(raster.indexes, bands, strict=True)
    ]
    if any(own):
        attrs["band_tags"] = json.dumps(own)
    if any(raster.descriptions):
        attrs["band_names"] = [name or "" for name in raster.descriptions]
    if len(set(raster.units)) > 1:
        attrs["band_units"] = [units or "" for units in raster.units]
    elif raster.units[0]:
        attrs["units"] = raster.units[0]
    return attrs | _packing(raster) | _colours(raster, is_premultiplied)


def nodata_values(raster: Any) -> list[Any]:
    """For each band. rasterio gives doubles, which cannot hold every 64-bit integer."""
    if "int64" not in raster.dtypes[0]:
        return list(raster.nodatavals)
    texts = [band.findtext("NoDataValue") for band in _described_bands(raster)]
    return [text and fills.numbers({"nodata": text}, "nodata")[0] for text in texts]


def _tags(raster: Any, tags: Attributes) -> Attributes:
    """Tags that GDAL copies from NetCDF stay when it unpacks the values or changes the nodata."""
    attrs = {key: text for key, text in tags.items() if not _NOT_ATTRIBUTES.fullmatch(key)}
    stated, applied = packing.find_packing(attrs), (raster.scales[0], raster.offsets[0])
    was_unpacked = stated is not None and applied == (1, 0)
    attrs = without(attrs, *(ATTRIBUTES if was_unpacked else packing.ATTRIBUTES))
    if raster.nodata is not None:
        attrs = without(attrs, *fills.ATTRIBUTES)
    for key in attrs.keys() & {"flag_values", "flag_masks"}:
        attrs[key] = np.array(fills.numbers(attrs, key)).astype(raster.dtypes[0])
    description = attrs.pop(_DESCRIPTION, "")
    if description.startswith("ImageJ="):
        lines = re.findall(r"(?m)^(?:ImageJ|unit)=.*", description)
        attrs[_DESCRIPTION] = "".join(f"{line}\n" for line in lines)
    elif description and not _OF_THE_LAYOUT.match(description):
        attrs[_DESCRIPTION] = description
    return attrs


def _imagery(raster: Any, band: int) -> Attributes:
    """GDAL's own place for a band's wavelength."""
    return {"IMAGERY": tags} if (tags := raster.tags(band, ns="IMAGERY")) else {}


def _packing(raster: Any) -> Attributes:
    pairs = set(zip(raster.scales, raster.offsets, strict=True))
    if len(pairs) > 1:
        return {"scales": list(raster.scales), "offsets": list(raster.offsets)}
    scale, offset = pairs.pop()
    return {} if (scale, offset) == (1, 0) else {"scale_factor": scale, "add_offset": offset}


def _colours(raster: Any, is_premultiplied: bool) -> Attributes:
    names = [one.name for one in raster.colorinterp]
    # GDAL shows white-is-zero as a palette. With fewer bits, that also says which value is black.
    is_inverted = raster.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES"
    if is_inverted and "NBITS" not in raster.tags(1, ns="IMAGE_STRUCTURE"):
        names[0] = WHITE_IS_ZERO
    if is_premultiplied:
        names = [PREMULTIPLIED if name == "alpha" else name for name in names]
    attrs: Attributes = {}
    if names[0] == ColorInterp.palette.name:
        colours = raster.colormap(1)
        # A TIFF's colours are all opaque, and GDAL clears the one of its nodata.
        opaque = [(*colours[index][:3], 255) for index in sorted(colours)]
        attrs["palette"] = np.array(opaque, np.uint8).ravel()
    if {*names} - {"gray", "undefined", "palette"}:
        attrs["color_interpretation"] = " ".join(names)
    return attrs


def _may_have_tables(files: TiffFiles) -> bool:
    """Asking GDAL takes as long as all else. It keeps them in a sidecar, or among its tags."""
    if files.keys() != {IMAGE}:
        return True
    with files[IMAGE].open() as stream:
        tags = (reader := DirectoryReader(stream)).entries(reader.first(), {_GDAL_METADATA})
    return any(b"AttributeTable" in one.data for one in tags.values())


def _tables(raster: Any, files: TiffFiles) -> list[str | None]:
    dbase = None
    if DBASE in files:
        with files[DBASE].open() as stream:
            dbase = stream.read()
    return [attribute_tables.of_band(band, dbase) for band in _described_bands(raster)]


def _described_bands(raster: Any) -> list[ElementTree.Element]:
    """The bands as a VRT's XML, which holds what rasterio has no call for."""
    with HANDLERS, MemoryFile(ext=".vrt") as file:
        rasterio.shutil.copy(raster, file.name, driver="VRT")
        return ElementTree.fromstring(file.read().decode(errors="replace")).findall("VRTRasterBand")
