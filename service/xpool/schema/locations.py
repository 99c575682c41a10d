"""The files that a request names, and the placeholders that stand for each source file."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, TypeVar

from xpool.errors import either
from xpool.schema.request import OPTIONS
from xpool.schema.step import Location, Step, VariableSource
from xpool.schema.syntax import DATA
from xpool_kernels import PoolingError

_S = TypeVar("_S", bound=Step)
_PLACEHOLDERS: dict[str, Callable[[PurePosixPath], str]] = {
    "stem": lambda file: file.stem,
    "name": lambda file: file.name,
    "parent": lambda file: file.parent.name,
}
_BRACES = re.compile(r"\{\s*([a-z]*)\s*\}", re.IGNORECASE)


def is_template(name: str | None) -> bool:
    return any(word.lower() in _PLACEHOLDERS for word in _BRACES.findall(name or ""))


def check_placeholders(target: str) -> None:
    for found in _BRACES.finditer(target):
        if found[1].lower() not in _PLACEHOLDERS:
            known = either(f"{{{one}}}" for one in _PLACEHOLDERS)
            raise PoolingError(f"The target has the unknown placeholder {found[0]}. Use {known}.")


def filled(name: str, file: PurePosixPath) -> str:
    def part(found: re.Match[str]) -> str:
        of = _PLACEHOLDERS.get(found[1].lower())
        return of(file) if of else found[0]

    return _BRACES.sub(part, name)


def names_in(location: Location) -> list[str]:
    return [location] if isinstance(location, str) else location


def with_names(step: _S, change: Callable[[str], Location]) -> _S:
    """A copy, in which ``change`` has replaced the name of each file that any step reads."""

    def changed(location: Location) -> Location:
        names = [new for name in names_in(location) for new in names_in(change(name))]
        return names if names[1:] else names[0]

    update: dict[str, Any] = {}
    for key, value in step:
        if isinstance(value, VariableSource):
            update[key] = value.model_copy(update={"source": changed(value.source)})
        elif isinstance(value, Step):
            update[key] = with_names(value, change)
        elif value is not None and OPTIONS[key].syntax is DATA:
            update[key] = changed(value)
    return step.model_copy(update=update)
