"""Some planes of a block, and what is computed from several calls of an engine.

An engine is a module with three functions, which get real numbers, and no transform or range::

    forward(reduction, slab, out)
    backward(reduction, slab, grad, out)
    winners(reduction, slab, out)

The first two return true if a float64 step of a statistic that averages may have overflowed.
If ``out`` has the integer type of the cells, an average is rounded as by ``to_integer``.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xpool_kernels import dtypes, scaling
from xpool_kernels.blocks import Taps
from xpool_kernels.dtypes import FLOAT64, INT64, Array, DType, is_integer
from xpool_kernels.errors import PoolingError
from xpool_kernels.footprints import count_present
from xpool_kernels.packed import Unpacking
from xpool_kernels.pooling import Rules
from xpool_kernels.reductions import RANGE, REDUCTIONS, Reduction
from xpool_kernels.scaling import SCALES, Scale
from xpool_kernels.stopping import boxes, cell_by_cell
from xpool_kernels.transforms import DECIBELS

_RESCALED_CELLS, _EXACT_COUNT = 1 << 16, 1 << 24
_COUNT, _MEAN, _MIN, _MAX = (REDUCTIONS[name] for name in ("count", "mean", "min", "max"))


@dataclass(frozen=True)
class Slab:
    """Some planes of a block, as the engines take them."""

    engine: Any
    x: Array
    """C-contiguous ``(planes, rows, columns)`` in native byte order."""
    weights: Array | None
    """Floats with one plane or all of them, and one column or all of them."""
    rows: Taps
    columns: Taps
    rules: Rules
    footprint: Array | None = None
    """For each row tap and column tap. It is boolean unless it weighs them."""
    unpacking: Unpacking | None = None
    """If ``x`` is still packed. Only the compiled forward kernels of tallies read that."""
    plans: dict[Hashable, Any] | None = None
    """Where the engine may keep its plans for these taps."""

    @property
    def cell_type(self) -> DType:
        return self.x.dtype if self.unpacking is None else np.dtype(self.unpacking.scale.dtype)

    @property
    def result_shape(self) -> tuple[int, int, int]:
        return len(self.x), len(self.rows.present), len(self.columns.present)

    @property
    def has_shares(self) -> bool:
        is_graded = self.footprint is not None and self.footprint.dtype != bool
        return is_graded or self.rows.shares is not None or self.columns.shares is not None

    @property
    def present(self) -> Array:
        """For each window of a plane, its cells that are not clipped."""
        if self.footprint is None:
            return np.outer(self.rows.present, self.columns.present)
        return count_present(self.footprint, self.rows.by_window, self.columns.by_window)

    @property
    def fewest_present(self) -> Any:
        if self.footprint is None:
            return self.rows.present.min() * self.columns.present.min()
        return self.present.min()

    def without_shares(self) -> "Slab":
        rows, columns = (taps._replace(shares=None) for taps in (self.rows, self.columns))
        footprint = None if self.footprint is None else self.footprint > 0
        return replace(self, rows=rows, columns=columns, footprint=footprint)

    def forward(self, reduction: Reduction, out: Array) -> Array:
        if reduction.statistic == RANGE:
            self._range(out)
        elif self.x.dtype.kind == "c" and reduction.counts:
            self.mapped(np.real).forward(reduction, out)
        elif self.x.dtype.kind == "c":
            out.real = self.mapped(np.real).forward(reduction, np.empty_like(out.real))
            out.imag = self.mapped(np.imag).forward(reduction, np.empty_like(out.real))
        elif self.engine.forward(reduction, self, out) and reduction.statistic.averages:
            for planes, slab in self._huge_planes():
                slab._forward_rescaled(reduction, out[planes])
        if reduction.sums and is_integer(out.dtype):
            self._check_overflow(reduction, out)
        return out

    def backward(self, reduction: Reduction, grad: Array, out: Array) -> Array:
        if reduction.transform == DECIBELS:
            return self.mapped(DECIBELS.apply)._backward_decibels(grad, out)
        if reduction.statistic == RANGE:
            self.backward(_MAX, grad, out)
            with np.errstate(all="ignore"):
                out -= self.backward(_MIN, grad, np.empty_like(out))
        elif self.x.dtype.kind == "c":
            cells = self.mapped(np.real)
            out.real = cells.backward(reduction, grad.real.copy(), np.empty_like(out.real))
            out.imag = cells.backward(reduction, grad.imag.copy(), np.empty_like(out.real))
        elif reduction.is_linear and self._is_one_even_window():
            # As in a network's last layer. The kernels would go through its short rows one by one.
            shares = grad if reduction.sums else grad / self.x[0].size
            out.reshape(len(out), -1)[...] = shares[:, 0] + 0
        elif self.engine.backward(reduction, self, grad, out) and reduction.statistic.averages:
            for planes, slab in self._huge_planes():
                slab._backward_rescaled(reduction, grad[planes], out[planes])
        return out

    def winners(self, reduction: Reduction, out: Array) -> Array:
        self.engine.winners(reduction, self, out)
        return out

    def means(self, dtype: DType) -> Array:
        return self.forward(_MEAN, np.empty(self.result_shape, dtype))

    def missing(self) -> Array:
        counts = self.without_shares().forward(_COUNT, np.empty(self.result_shape, INT64))
        present = 0 if self.rules.skipna else self.present
        return ~self.rules.has_result(counts, present)

    def mapped(self, function: Callable[[Array], Array]) -> "Slab":
        """With a function of each cell and of the padding, and NaN for those that are missing."""
        rules = self.rules

        def masked(values: Array) -> Array:
            return np.where(rules.is_valid(values), function(values), np.nan)

        padding = masked(np.array([rules.padding_value]))[0]
        new_rules = rules._replace(has_nodata=False, nodata=padding, padding_value=padding)
        return replace(self, x=cell_by_cell(masked, self.x), rules=new_rules)

    def _is_one_even_window(self) -> bool:
        """Whether it holds each cell once, and all count alike."""
        sides = zip((self.rows, self.columns), self.x.shape[1:], strict=True)
        is_whole = all(
            one.window == len(one.cells) == one.stop - one.start == n for one, n in sides
        )
        is_even = self.weights is None and self.footprint is None and not self.rules.masked
        return is_whole and is_even and self.x[0].size < _EXACT_COUNT

    def _range(self, out: Array) -> None:
        low, high = (self.forward(one, np.empty(out.shape, self.x.dtype)) for one in (_MIN, _MAX))
        with np.errstate(over="ignore"):
            out[...] = cell_by_cell(dtypes.distance, low, high)
        has_gaps = self.rules.masked or self.fewest_present < self.rules.min_count
        if is_integer(self.x.dtype) and has_gaps:
            out[self.missing()] = np.nan

    def _huge_planes(self) -> Iterator[tuple[slice, "Slab"]]:
        """Groups of planes with numbers that can overflow."""
        for (planes,) in boxes(self.x.shape[:1], _RESCALED_CELLS // self.x[0].size):
            weights = self.weights
            if weights is not None and len(weights) > 1:
                weights = weights[planes]
            x = self.x[planes] if self.unpacking is None else self.unpacking.apply(self.x[planes])
            tested = x, np.array([self.rules.padding_value])
            if any(scaling.can_overflow(values, weights, self.rules.nodata) for values in tested):
                yield planes, replace(self, x=x, weights=weights, unpacking=None)

    def _forward_rescaled(self, reduction: Reduction, out: Array) -> None:
        for scale, _, windows, results in self._by_scale(reduction):
            if any(scale):
                with np.errstate(over="ignore"):
                    out[windows] = scaling.unscaled(
                        results[windows], scale.values, reduction.degree
                    )

    def _backward_rescaled(self, reduction: Reduction, grad: Array, out: Array) -> None:
        for scale, slab, windows, _ in self._by_scale(_COUNT if reduction.is_linear else reduction):
            own = np.where(windows, grad, 0)
            if not any(scale):
                self.engine.backward(reduction, slab, own, out)
                continue
            self.engine.backward(reduction, slab, own.astype(FLOAT64), share := np.empty(out.shape))
            share = scaling.times_power_of_two(share, scale.values * (reduction.degree - 1))
            with np.errstate(all="ignore"):
                np.add(out, share, out=out, where=share != 0)

    def _by_scale(self, reduction: Reduction) -> Iterator[tuple[Scale, "Slab", Array, Array]]:
        """Each scale, the slab at it, the windows that take it, and the results at it."""
        left = np.ones(self.result_shape, bool)
        for scale in SCALES:
            slab = self._scaled(scale) if any(scale) else self
            self.engine.forward(reduction, slab, results := np.empty(self.result_shape))
            self.engine.forward(_COUNT, slab, weight := np.empty(self.result_shape))
            # A gradient divides by the weight, and small values over a huge one would underflow.
            most = 2.0**512 if scale.values and not scale.weights else np.inf
            is_finite = (weight < most) & (np.isfinite(results) | (weight == 0))
            windows = left & (is_finite | (scale == SCALES[-1]))
            yield scale, slab, windows, results
            if not (left := left & ~windows).any():
                return

    def _scaled(self, scale: Scale) -> "Slab":
        weights = (
            None if self.weights is None else scaling.scaled_weights(self.weights, -scale.weights)
        )
        slab = self.mapped(lambda values: scaling.times_power_of_two(values, -scale.values))
        return replace(slab, weights=weights)

    def _backward_decibels(self, grad: Array, out: Array) -> Array:
        """For cells that are powers. The slope of a power is proportional to the power itself."""
        means = self.means(FLOAT64)
        with np.errstate(all="ignore"):
            shares = cell_by_cell(lambda g, m: np.where(m > 0, g / m, 0), grad, means)
            self.backward(_MEAN, shares, out)
            return np.multiply(out, self.x, out=out, where=out != 0)

    def _check_overflow(self, reduction: Reduction, totals: Array) -> None:
        lowest, highest = dtypes.limits(self.x.dtype)
        cells = self.rows.window * self.columns.window
        if cells * max(-lowest, highest) <= dtypes.limits(totals.dtype)[1]:
            return
        # Integers wrap by 2**64, which is far more than a float sum can be off.
        rough = self.forward(reduction, np.empty(totals.shape, FLOAT64))
        if (wrapped := abs(rough - totals) > 2.0**63).any():
            raise PoolingError(
                f"A sum of about {rough[wrapped][0]:.4g} overflows {totals.dtype}. "
                "Ask for dtype 'float64'."
            )
