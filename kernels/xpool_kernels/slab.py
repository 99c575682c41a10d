"""Some planes of a block, and what is computed from several calls of an engine.

An engine has two functions, over C-contiguous ``(planes, rows, columns)`` arrays of real
numbers in native byte order. ``weights`` is None, or floats with one plane or all of them,
and one column or all of them::

    forward(reduction, x, weights, rows, columns, rules, out)
    backward(reduction, x, weights, grad, rows, columns, rules, out)

Each returns true if a float64 step of a mean, var or std may have overflowed.
If ``out`` has the integer type of ``x``, a mean or a median is rounded as by ``to_integer``.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xpool_kernels import dtypes
from xpool_kernels.blocks import Taps
from xpool_kernels.dtypes import FLOAT64, INT64, Array, is_integer
from xpool_kernels.errors import PoolingError
from xpool_kernels.pooling import Rules
from xpool_kernels.scaling import (
    SCALES,
    Scale,
    can_overflow,
    scaled_weights,
    times_power_of_two,
    unscaled,
)
from xpool_kernels.stopping import cell_by_cell
from xpool_kernels.transforms import DECIBELS

_RESCALED_CELLS = 1 << 16


@dataclass(frozen=True)
class Slab:
    """Some planes of a block, as the engines take them."""

    engine: Any
    x: Array
    weights: Array | None
    rows: Taps
    columns: Taps
    rules: Rules

    @property
    def result_shape(self) -> tuple[int, int, int]:
        return len(self.x), len(self.rows.present), len(self.columns.present)

    def forward(self, name: str, out: Array) -> Array:
        if self.x.dtype.kind == "c":
            return self._forward_complex(name, out)
        if self._run_forward(name, out):
            for planes, slab in self._huge_planes(name):
                slab._forward_rescaled(name, out[planes])
        if name == "sum" and is_integer(out.dtype):
            self._check_overflow(out)
        return out

    def backward(self, name: str, grad: Array, out: Array) -> Array:
        if name == "dbmean":
            return self.mapped(DECIBELS.apply)._backward_decibels(grad, out)
        if self.x.dtype.kind == "c":
            cells = self.mapped(np.real)
            out.real = cells.backward(name, grad.real.copy(), np.empty_like(out.real))
            out.imag = cells.backward(name, grad.imag.copy(), np.empty_like(out.real))
        elif self._run_backward(name, grad, out):
            for planes, slab in self._huge_planes(name):
                slab._backward_rescaled(name, grad[planes], out[planes])
        return out

    def missing(self) -> Array:
        counts = self.forward("count", np.empty(self.result_shape, INT64))
        needed = 0 if self.rules.skipna else np.outer(self.rows.present, self.columns.present)
        return np.asarray(counts < np.maximum(needed, self.rules.min_count))

    def _forward_complex(self, name: str, out: Array) -> Array:
        if name == "count":
            return self.mapped(np.real).forward(name, out)
        out.real = self.mapped(np.real).forward(name, np.empty_like(out.real))
        out.imag = self.mapped(np.imag).forward(name, np.empty_like(out.real))
        return out

    def mapped(self, function: Callable[[Array], Array]) -> "Slab":
        """With a function of each cell and of the padding, and NaN for those that are missing."""
        rules = self.rules

        def masked(values: Array) -> Array:
            missing = np.isnan(values) | (rules.has_nodata & (values == rules.nodata))
            return np.where(missing, np.nan, function(values))

        padding = masked(np.array([rules.padding_value]))[0]
        new_rules = rules._replace(has_nodata=False, nodata=padding, padding_value=padding)
        return replace(self, x=cell_by_cell(masked, self.x), rules=new_rules)

    def _run_forward(self, name: str, out: Array) -> bool:
        cells = self.x, self.weights
        return bool(self.engine.forward(name, *cells, self.rows, self.columns, self.rules, out))

    def _run_backward(self, name: str, grad: Array, out: Array) -> bool:
        cells = self.x, self.weights, grad
        return bool(self.engine.backward(name, *cells, self.rows, self.columns, self.rules, out))

    def _huge_planes(self, name: str) -> Iterator[tuple[slice, "Slab"]]:
        """Groups of planes with numbers that can overflow."""
        step = max(_RESCALED_CELLS // self.x[0].size, 1)
        for start in range(0, len(self.x), step) if name in ("mean", "var", "std") else ():
            planes, weights = slice(start, start + step), self.weights
            if weights is not None and len(weights) > 1:
                weights = weights[planes]
            tested = self.x[planes], np.array([self.rules.padding_value])
            if any(can_overflow(values, weights, self.rules.nodata) for values in tested):
                yield planes, replace(self, x=self.x[planes], weights=weights)

    def _forward_rescaled(self, name: str, out: Array) -> None:
        for scale, _, windows, results in self._by_scale(name):
            if any(scale):
                with np.errstate(over="ignore"):
                    out[windows] = unscaled(name, results[windows], scale.values)

    def _backward_rescaled(self, name: str, grad: Array, out: Array) -> None:
        for scale, slab, windows, _ in self._by_scale("count" if name == "mean" else name):
            own = np.where(windows, grad, 0)
            if not any(scale):
                slab._run_backward(name, own, out)
                continue
            slab._run_backward(name, own.astype(FLOAT64), share := np.empty(out.shape))
            share = times_power_of_two(share, scale.values if name == "var" else 0)
            with np.errstate(all="ignore"):
                np.add(out, share, out=out, where=share != 0)

    def _by_scale(self, name: str) -> Iterator[tuple[Scale, "Slab", Array, Array]]:
        """Each scale, the slab at it, the windows that take it, and the results at it."""
        left = np.ones(self.result_shape, bool)
        for scale in SCALES:
            slab = self._scaled(scale) if any(scale) else self
            slab._run_forward(name, results := np.empty(self.result_shape))
            slab._run_forward("count", weight := np.empty(self.result_shape))
            # A gradient divides by the weight, and small values over a huge one would underflow.
            most = 2.0**512 if scale.values and not scale.weights else np.inf
            is_finite = (weight < most) & (np.isfinite(results) | (weight == 0))
            windows = left & (is_finite | (scale == SCALES[-1]))
            yield scale, slab, windows, results
            if not (left := left & ~windows).any():
                return

    def _scaled(self, scale: Scale) -> "Slab":
        weights = None if self.weights is None else scaled_weights(self.weights, -scale.weights)
        slab = self.mapped(lambda values: times_power_of_two(values, -scale.values))
        return replace(slab, weights=weights)

    def _backward_decibels(self, grad: Array, out: Array) -> Array:
        """For cells that are powers. The slope of a power is proportional to the power itself."""
        means = self.forward("mean", np.empty(self.result_shape))
        with np.errstate(all="ignore"):
            shares = cell_by_cell(lambda g, m: np.where(m > 0, g / m, 0), grad, means)
            self.backward("mean", shares, out)
            return np.multiply(out, self.x, out=out, where=out != 0)

    def _check_overflow(self, totals: Array) -> None:
        lowest, highest = dtypes.limits(self.x.dtype)
        cells = self.rows.window * self.columns.window
        if cells * max(-lowest, highest) <= dtypes.limits(totals.dtype)[1]:
            return
        # Integers wrap by 2**64, which is far more than a float sum can be off.
        rough = self.forward("sum", np.empty(totals.shape, FLOAT64))
        if (wrapped := abs(rough - totals) > 2.0**63).any():
            raise PoolingError(
                f"A sum of about {rough[wrapped][0]:.4g} overflows {totals.dtype}. "
                "Ask for dtype 'float64'."
            )
