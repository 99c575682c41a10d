"""What is asked for."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

from xpool.operations.classes import Census
from xpool.schema.formats import Format
from xpool_kernels import PoolingError, checks
from xpool_kernels.pooling import Options


@dataclass(frozen=True, kw_only=True)
class Request(Options):
    """The options of one call, on labelled data."""

    window: Any = None
    stride: Any = None
    dilation: Any = 1
    padding: Any = 0
    padding_mode: Any = "clipped"
    """These may also map dimensions to values, and a window may be a period."""
    closed: str = "left"
    size: Any = None
    resolution: Any = None
    like: Any = None
    align: str = "edge"
    bbox: Sequence[float] | None = None
    """Of the target's cells, with ``resolution`` or ``like``."""
    min_coverage: float = 0
    mask: Any = None
    footprint: Any = None
    reduction: Any = "auto"
    """A name or a list of names, or a map from variables to either."""
    weights: Any = None
    dims: Sequence[Hashable] | None = None
    variables: str | Sequence[Hashable] | None = None
    decode: bool | None = None
    format: Format | None = None
    """That of the result's file, which limits what it can hold. None in memory."""
    census: Census = field(default_factory=Census)
    has_levels: ClassVar[bool] = False

    @property
    def grid(self) -> str | None:
        """The option that places grid windows."""
        given = [name for name in ("size", "resolution", "like") if getattr(self, name) is not None]
        if given[1:]:
            raise PoolingError(
                f"{' and '.join(given)} each give the grid. Use one of them.", option=given[1]
            )
        return given[0] if given else None

    @property
    def pads_with_constant(self) -> bool:
        modes = self.padding_mode
        modes = (
            modes.values() if isinstance(modes, Mapping) else checks.as_sequence(modes) or [modes]
        )
        return "constant" in map(checks.as_keyword, modes)

    def for_the_grid(self) -> Self:
        """Options that speak of the data's values do not hold for cell areas or orography."""
        plain = {"padding_value": 0, "skipna": True, "min_count": 1, "nodata": None}
        plain["min_coverage"] = 0
        return replace(self, padding_mode="clipped", **plain)  # type: ignore[arg-type]

    def describe(self, function: str) -> str:
        """The call that gives this result, for its history."""
        arguments = []
        for option in fields(self):
            value = getattr(self, option.name)
            if option.name in ("format", "census") or (option.name == "decode" and value):
                continue
            if option.name == "like" and value is not None:
                arguments.append("like=<dataset>")
            elif option.name == "footprint" and not isinstance(value, str | None):
                arguments.append("footprint=<array>")
            elif option.name == "classes" and value is not None:
                arguments.append(f"classes={checks.as_sequence(value) or value}")
            elif option.name == "weights" and not is_by_name(value):
                arguments.append(f"weights=<{getattr(value, 'name', None) or 'array'}>")
            elif option.name == "reduction" or repr(value) != repr(option.default):
                arguments.append(f"{option.name}={value!r}")
        return f"xpool.{function}({', '.join(arguments)})"


def is_by_name(weights: Any) -> bool:
    is_list = isinstance(weights, list | tuple) and len(weights) > 0
    return all(isinstance(one, str | None) for one in (weights if is_list else [weights]))
