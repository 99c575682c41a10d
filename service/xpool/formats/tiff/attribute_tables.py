"""The names of a raster's classes, kept as the XML that GDAL has for them beside a TIFF."""

import struct
from collections.abc import Iterator, Mapping
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

_TABLE, _NAMES = "GDALRasterAttributeTable", "CategoryNames"
# GDAL's numbers for the types of columns, and for their uses.
_INTEGER, _REAL, _TEXT = "0", "1", "2"
_GENERIC, _PIXEL_COUNT, _VALUE = "0", "1", "5"
_COLOUR = ("6", "7", "8")
_DBASE_HEADER, _DBASE_FIELD = struct.Struct("<4xIHH20x"), struct.Struct("<11sc4xBB14x")


def of_band(band: Element, dbase: bytes | None) -> str | None:
    """From a band as a VRT describes it, and ArcGIS's table if there is one.

    None unless it names or colours classes: ArcGIS and ERDAS keep histograms in such tables too.
    """
    table = band.find(_TABLE)
    table = _from_dbase(dbase) if table is None and dbase else table
    kept = Element("PAMRasterBand")
    kept.extend(band.findall(_NAMES))
    if table is not None and _has_classes(table):
        kept.append(_without_counts(table))
    ElementTree.indent(kept, "")
    return ElementTree.tostring(kept, "unicode").replace(">\n<", "><") if len(kept) else None


def as_sidecar(tables: Mapping[int, str]) -> bytes:
    """The content of a GeoTIFF's .aux.xml, given the table of each band that has one."""
    bands = (one.replace("Band>", f'Band band="{number}">', 1) for number, one in tables.items())
    return f"<PAMDataset>{''.join(bands)}</PAMDataset>".encode()


def _has_classes(table: Element) -> bool:
    return table.get("tableType") != "athematic" and any(
        column.findtext("Type") == _TEXT or column.findtext("Usage") in _COLOUR
        for column in table.iter("FieldDefn")
    )


def _without_counts(table: Element) -> Element:
    for place, column in reversed(list(enumerate(table.findall("FieldDefn")))):
        is_named_so = str(column.findtext("Name")).lower() in ("count", "histogram")
        if is_named_so or column.findtext("Usage") == _PIXEL_COUNT:
            table.remove(column)
            for row in table.iter("Row"):
                row.remove(row[place])
    for place, column in enumerate(table.findall("FieldDefn")):
        column.set("index", str(place))
    return table


def _from_dbase(data: bytes) -> Element:
    count, start, width = _DBASE_HEADER.unpack_from(data)
    columns, table = list(_dbase_columns(data)), Element(_TABLE, tableType="thematic")
    for name, kind, _ in columns:
        column = SubElement(table, "FieldDefn")
        usage = _VALUE if name.lower() == "value" else _GENERIC
        for tag, text in (("Name", name), ("Type", kind), ("Usage", usage)):
            SubElement(column, tag).text = text
    for number, at in enumerate(range(start, min(start + count * width, len(data)), width)):
        row, record = SubElement(table, "Row", index=str(number)), data[at : at + width]
        for _, _, part in columns:
            SubElement(row, "F").text = record[part].decode(errors="replace").strip(" \0")
    return table


def _dbase_columns(data: bytes) -> Iterator[tuple[str, str, slice]]:
    """Each one's name, type and place in a record."""
    at, start = _DBASE_HEADER.size, 1
    while data[at : at + 1] != b"\r":
        name, code, width, decimals = _DBASE_FIELD.unpack_from(data, at)
        kind = _TEXT if code not in b"NF" else _REAL if decimals else _INTEGER
        yield name.split(b"\0")[0].decode(errors="replace"), kind, slice(start, start + width)
        at, start = at + _DBASE_FIELD.size, start + width
