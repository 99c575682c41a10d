"""Conditional requests and byte ranges, as in RFC 9110."""

import re
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from fastapi import HTTPException

_RANGE = re.compile(r"([0-9]{0,30})-([0-9]{0,30})")


def is_unchanged(headers: Mapping[str, str], etag: str, modified: int) -> bool:
    """Whether to answer 304. It refuses a request for another version of the file."""
    if "if-match" in headers:
        is_other = not _has_tag(headers["if-match"], etag)
    else:
        is_other = modified > _seconds(headers.get("if-unmodified-since", ""), modified)
    if is_other:
        raise HTTPException(412, "The file has changed. Fetch it again from its start.")
    if "if-none-match" in headers:
        return _has_tag(headers["if-none-match"].replace("W/", ""), etag)
    return modified <= _seconds(headers.get("if-modified-since", ""), modified - 1)


def wanted_ranges(headers: Mapping[str, str], etag: str, modified: int, size: int) -> list[range]:
    """Empty for the whole file, which is also the answer to a Range that is not understood."""
    unit, _, listed = headers.get("range", "").partition("=")
    found = [_RANGE.fullmatch(one) for one in map(str.strip, listed.split(",")) if one]
    ends = [one.groups() for one in found if one and _is_in_order(*one.groups())]
    version = headers.get("if-range", etag)
    is_current = version == etag or _seconds(version, modified - 1) == modified
    if unit.lower() != "bytes" or not ends or len(ends) < len(found) or not is_current:
        return []
    if parts := [part for first, last in ends if (part := _part(first, last, size))]:
        return parts
    raise HTTPException(416, f"The file has {size} bytes.", {"Content-Range": f"bytes */{size}"})


def _has_tag(listed: str, etag: str) -> bool:
    return not {"*", etag}.isdisjoint(map(str.strip, listed.split(",")))


def _seconds(date: str, default: int) -> int:
    try:
        return mktime_tz(parsed) if (parsed := parsedate_tz(date)) else default
    except (ValueError, OverflowError):
        return default


def _is_in_order(first: str, last: str) -> bool:
    return int(first) <= int(last) if first and last else bool(first or last)


def _part(first: str, last: str, size: int) -> range:
    if first:
        return range(min(int(first), size), min(int(last or size) + 1, size))
    return range(max(size - int(last), 0), size)
