"""The placeholders in a name, which stand for each source file in turn."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath

from xpool.errors import either
from xpool_kernels import PoolingError

_PLACEHOLDERS: dict[str, Callable[[PurePosixPath], str]] = {
    "stem": lambda file: file.stem,
    "name": lambda file: file.name,
    "parent": lambda file: file.parent.name,
}
_BRACES = re.compile(r"\{\s*([\w:!.]*)\s*\}")


def is_template(name: str | None) -> bool:
    return any(word.lower() in _PLACEHOLDERS for word in _BRACES.findall(name or ""))


def check_placeholders(target: str) -> None:
    for found in _BRACES.finditer(target):
        if found[1].lower() not in _PLACEHOLDERS:
            known = either(f"{{{one}}}" for one in _PLACEHOLDERS)
            raise PoolingError(
                f"The target has the unknown placeholder {found[0]}. Use {known}.", option="target"
            )


def filled(name: str, file: PurePosixPath) -> str:
    def part(found: re.Match[str]) -> str:
        of = _PLACEHOLDERS.get(found[1].lower())
        return of(file) if of else found[0]

    return _BRACES.sub(part, name)


def per_file_only(target: str) -> str:
    return f"The job has a result for each file. Read them at {target}, on the service."
