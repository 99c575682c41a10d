"""The hidden file by which xpool knows a Zarr store that it wrote, and may replace.

Attributes would not do: xarray copies them into whatever a user makes from a result.
"""

import json
from collections.abc import Iterable
from pathlib import Path

from xpool.storage import Place

MARKER = ".written-by-xpool"


def marking(members: Iterable[str]) -> bytes:
    return json.dumps({"members": sorted(members)}).encode()


def is_untouched_result(store: Place) -> bool:
    """False too if something was added to it, which would be lost with it."""
    try:
        own = set(json.loads((store / MARKER).read_bytes())["members"])
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return False
    added = (one for one in store.iterdir() if one.name not in own and one.name[0] != ".")
    # Some object stores go on listing a folder whose objects are gone.
    return not any(isinstance(one, Path) or one.fs.find(one.path) for one in added)
