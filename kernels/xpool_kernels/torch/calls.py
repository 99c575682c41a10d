"""An operator's work on arrays. A layer is called over and over, so its checks are kept."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from math import prod
from typing import Any, Self

import numpy as np

from xpool_kernels import arrays, checks
from xpool_kernels.blocks import Cut, row_taps, whole_cut
from xpool_kernels.dtypes import Array, DType
from xpool_kernels.errors import PoolingError
from xpool_kernels.indices import find_indices
from xpool_kernels.moving import with_sides
from xpool_kernels.pooling import Options, Pooling
from xpool_kernels.reductions import Reduction, find_reduction
from xpool_kernels.run import Repeated, backward_block, pool_block
from xpool_kernels.stopping import Box, boxes, part_of
from xpool_kernels.window import Axis, tiled

# Fewer are done before another thread has woken and run its Python.
_TAPS_PER_THREAD = 1 << 21
# Channels that are stored last are pooled where they lie, unless a copy in planes is quicker.
_FEWEST_CHANNELS, _MOST_TAPS, _MOST_OVERLAP = 8, 1 << 20, 49


@dataclass(frozen=True)
class Layer:
    """All arguments that are no tensors. An operator gets them as JSON."""

    text: str
    reduction: Reduction
    options: Options
    half: str | None
    """The result's type, if that is to be one of 16 bits."""

    @classmethod
    @lru_cache(maxsize=1024)
    def parse(cls, text: str) -> Self:
        reduction, count, given = json.loads(text)
        if unknown := given.keys() - Options.__dataclass_fields__.keys():
            raise PoolingError(f"There is no option {min(unknown)!r}. See xpool_kernels.pool.")
        half = given["dtype"] if given.get("dtype") in ("bfloat16", "float16") else None
        options = Options(**given | {"dtype": "float32"} if half else given)
        options = with_sides(options, count) if count else options
        layer = cls(text, find_reduction(reduction), options, half)
        if layer.reduction.by_class != (options.classes is not None):
            raise PoolingError("On tensors, fractions and classes go together. Give both or none.")
        return layer

    @cached_property
    def ndim(self) -> int:
        """How many axes it pools."""
        sides = self.options.window if self.options.size is None else self.options.size
        return len(checks.as_sequence(sides) or "yx")

    def changed(self, reduction: str | None = None, **options: Any) -> "Layer":
        name, count, given = json.loads(self.text)
        return Layer.parse(layer_text(reduction or name, count, given | options))

    def result_shape(self, shape: Sequence[Any], axes: Sequence[Axis] = ()) -> tuple[Any, ...]:
        """The lengths may be PyTorch's symbols, which a grid's counts do not depend on."""
        axes = axes or self.options.axes(shape if self.options.size is None else [1] * len(shape))
        classes = [] if self.options.classes is None else [len(self.options.classes)]
        return (*shape[: -self.ndim], *classes, *(axis.count for axis in axes[: self.ndim]))

    def result_type(self, dtype: DType, *, weighted: bool) -> DType:
        """It is the same for any lengths, so these are made up."""
        axes = self.options.axes([2**30 if self.options.size is None else 1] * self.ndim)
        options = replace(self.options, min_count=1)
        return options.bind(self.reduction.name, axes, dtype, weighted=weighted).result_type


def layer_text(reduction: str, count: int, options: Mapping[str, Any]) -> str:
    """``count`` is that of the axes, if they are named."""

    def plain(value: Any) -> Any:
        if getattr(value, "requires_grad", False):
            raise PoolingError("There is no derivative with respect to an option. Detach it.")
        if isinstance(value, type):
            return np.dtype(value).name
        if isinstance(value, range):
            return [*value]
        return value.tolist() if hasattr(value, "tolist") else str(value).removeprefix("torch.")

    return json.dumps([reduction, count, options], default=plain)


@dataclass(frozen=True)
class Call:
    """A layer, for inputs of one type, one layout and one shape of sample."""

    layer: Layer
    pooling: Pooling
    cuts: Sequence[Cut]
    """With one more than the layer pools, that is for the channels."""
    repeated: Repeated
    overlap: float
    """Taps for each cell."""

    @classmethod
    def of(
        cls, layer: Layer, shape: Sequence[int], dtype: DType, channels: int, **how: bool
    ) -> Self:
        """``channels`` is 0 unless they are stored last."""
        options, axes = layer.options, [*layer.options.axes(shape)]
        taps = prod(axis.window * axis.count for axis in axes)
        overlap = taps / prod(shape)
        is_cheap = taps <= _MOST_TAPS and overlap <= _MOST_OVERLAP
        is_plain = layer.reduction.merges and options.footprint is None and options.classes is None
        if channels >= _FEWEST_CHANNELS and is_cheap and is_plain:
            axes.append(tiled(channels))
        pooling = options.bind(layer.reduction.name, axes, dtype, **how)
        cuts = [*map(whole_cut, pooling.axes)]
        return cls(layer, pooling, cuts, Repeated(row_taps(*cuts[:-1]), {}), overlap)

    def result_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return self.layer.result_shape(shape, self.pooling.axes)

    def forward(self, threads: int, x: Array, weights: Array | None, out: Array) -> None:
        def run(x: Array, weights: Array | None, out: Array) -> None:
            if self.layer.reduction.by_class:
                options = vars(self.layer.options)
                arrays.pool(x, "fractions", weights=weights, out=out, **options)
            else:
                pool_block(self.pooling, x, weights, self.cuts, out, repeated=self.repeated)

        self._in_parts(run, threads, x, weights, out)

    def backward(
        self, threads: int, x: Array, weights: Array | None, grad: Array, out: Array
    ) -> None:
        def run(x: Array, weights: Array | None, grad: Array, out: Array) -> None:
            backward_block(self.pooling, x, weights, grad, self.cuts, out, self.repeated)

        self._in_parts(run, threads, x, weights, grad, out)

    def indices(self, threads: int, x: Array, out: Array) -> None:
        self._in_parts(lambda x, _, out: find_indices(self.pooling, x, out), threads, x, None, out)

    def _in_parts(
        self, run: Callable[..., None], threads: int, x: Array, weights: Array | None, *rest: Array
    ) -> None:
        """Each thread takes whole planes, so their number changes no bit."""
        if (weights := arrays.as_weights(weights, x.shape)) is not None:
            weights = np.array(weights, copy=None, ndmin=x.ndim)
        given = [x, weights, *rest]
        if len(self.cuts) > (ndim := self.layer.ndim):
            order = (*range(x.ndim - ndim - 1), *range(-ndim, 0), -ndim - 1)
            given = [one if one is None else one.transpose(order) for one in given]
        planes = x.shape[: -len(self.cuts)]
        worthwhile = int(x.size * self.overlap) // _TAPS_PER_THREAD
        if (threads := min(threads, worthwhile, prod(planes))) < 2:
            run(*given)
            return

        def run_part(box: Box) -> None:
            whole = (*box, *[slice(None)] * x.ndim)
            run(*(one if one is None else part_of(one, whole[: one.ndim]) for one in given))

        parts = [*boxes(planes, -(-prod(planes) // threads))]
        turns = [parts[first::threads] for first in range(threads)]
        others = [_helpers().submit(list, map(run_part, turn)) for turn in turns[1:]]
        for box in turns[0]:
            run_part(box)
        for other in others:
            other.result()


@lru_cache(maxsize=64)
def prepared(
    text: str, sample: tuple[int, ...], dtype: DType, channels: int, weighted: bool, backward: bool
) -> Call:
    return Call.of(Layer.parse(text), sample, dtype, channels, weighted=weighted, backward=backward)


@cache
def _helpers() -> ThreadPoolExecutor:
    """It starts threads only as they are needed."""
    return ThreadPoolExecutor(1024, "xpool")


# A DataLoader's worker inherits the pool, but none of its threads.
os.register_at_fork(after_in_child=_helpers.cache_clear)
