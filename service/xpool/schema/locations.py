"""The names of data among a job's inputs, once those are plain values."""

from collections.abc import Iterator, Mapping
from typing import Any

from xpool.schema.request import OPTIONS
from xpool.schema.step import Location
from xpool.schema.syntax import DATA


def locations(inputs: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """Each field that names files, as a mapping and its key."""
    yield from (
        (inputs, key) for key, one in OPTIONS.items() if one.syntax is DATA and inputs.get(key)
    )
    for name, option in OPTIONS.items():
        if "source" in option.parts and isinstance(inputs.get(name), dict):
            yield inputs[name], "source"
    if inputs.get("then"):
        yield from locations(inputs["then"])


def names_in(location: Location) -> list[str]:
    return [location] if isinstance(location, str) else location


def data_names(inputs: dict[str, Any]) -> list[str]:
    """Each name once."""
    names = (name for owner, key in locations(inputs) for name in names_in(owner[key]))
    return list(dict.fromkeys(names))


def rename(inputs: dict[str, Any], new_names: Mapping[str, list[str]]) -> None:
    for owner, key in locations(inputs):
        names = [new for name in names_in(owner[key]) for new in new_names.get(name, [name])]
        owner[key] = names[0] if len(names) == 1 else names
