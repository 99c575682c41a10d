"""The names of data among a job's inputs, once those are plain values."""

from collections.abc import Iterator, Mapping
from typing import Any

from xpool.schema.request import OPTIONS
from xpool.schema.step import Location
from xpool.schema.syntax import DATA


def locations(inputs: dict[str, Any], step: str = "") -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each field that names files: its input's name, and the mapping and the key that hold it."""
    for name, option in OPTIONS.items():
        if option.syntax is DATA and inputs.get(name):
            yield step + name, inputs, name
    for name, option in OPTIONS.items():
        if "source" in option.parts and isinstance(inputs.get(name), dict):
            yield step + name, inputs[name], "source"
    if inputs.get("then"):
        yield from locations(inputs["then"], f"{step}then.")


def names_in(location: Location) -> list[str]:
    return [location] if isinstance(location, str) else location


def data_names(inputs: dict[str, Any]) -> dict[str, str]:
    """Each name, with an input that gives it."""
    return {name: one for one, owner, key in locations(inputs) for name in names_in(owner[key])}


def rename(inputs: dict[str, Any], new_names: Mapping[str, list[str]]) -> None:
    for _, owner, key in locations(inputs):
        names = [new for name in names_in(owner[key]) for new in new_names.get(name, [name])]
        owner[key] = names[0] if len(names) == 1 else names
