"""A padded array that is never built."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xpool_kernels import checks
from xpool_kernels.dtypes import Array, DType, as_cell, is_poolable
from xpool_kernels.errors import PoolingError
from xpool_kernels.padding import (
    BOTH_WIDTHS,
    CLIPPED,
    CONSTANT,
    ModeLike,
    ValueLike,
    Widths,
    WidthsLike,
    parse_mode,
    parse_value,
    parse_widths,
    source_index,
)


class PaddedView:
    """Reads an array as if its rows and columns were padded, and copies nothing.

    Parameters
    ----------
    x : ndarray
        Shaped ``(N, C, H, W)`` or ``(C, H, W)``.
    padding : int, pair or ((top, bottom), (left, right))
    mode : {"clipped", "constant", "edge", "reflect", "symmetric", "wrap"} or pair
    value : number, "lowest" or "highest"
        For constant padding.

    Examples
    --------
    >>> view = PaddedView(np.array([[[[1, 2, 3]]]]), (0, 2), "wrap")
    >>> [int(view[0, 0, 0, column]) for column in range(view.shape[-1])]
    [2, 3, 1, 2, 3, 1, 2]
    """

    def __init__(
        self, x: ArrayLike, padding: WidthsLike, mode: ModeLike = "clipped", value: ValueLike = 0
    ) -> None:
        rows, columns = map(parse_widths, checks.each("padding", padding, 2, BOTH_WIDTHS))
        self._padding = rows, columns
        self._modes = [parse_mode(one) for one in checks.each("padding_mode", mode, 2)]
        self._value = value
        self.input = x

    @property
    def input(self) -> Array:
        """The array inside the padding. Assign another to pad it alike."""
        return self._input

    @input.setter
    def input(self, x: ArrayLike) -> None:
        x = np.asarray(x)
        self.shape_given_input(x.shape)
        if not is_poolable(x.dtype) or 0 in x.shape[-2:]:
            raise PoolingError(f"The input must hold numbers, but is {x.dtype} of shape {x.shape}.")
        constant = as_cell(parse_value(self._value, x.dtype), x.dtype)
        if constant is None and "constant" in self._modes:
            raise PoolingError(f"value {self._value} does not fit {x.dtype}. Use one that does.")
        self._input, self._constant = x, constant

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape with the padding."""
        return self.shape_given_input(self._input.shape)

    @property
    def dtype(self) -> DType:
        """The input's type."""
        return self._input.dtype

    @property
    def padding(self) -> tuple[Widths, Widths]:
        """((top, bottom), (left, right))."""
        return self._padding

    @property
    def is_clipped(self) -> bool:
        """Whether either axis is clipped."""
        return "clipped" in self._modes

    def shape_given_input(self, shape: Sequence[int]) -> tuple[int, ...]:
        """The padded shape of a ``(C, H, W)`` or ``(N, C, H, W)`` input."""
        if len(shape) not in (3, 4):
            raise PoolingError(f"The input must be (C, H, W) or (N, C, H, W), not {tuple(shape)}.")
        rows, columns = self._padding
        return (*shape[:-2], shape[-2] + sum(rows), shape[-1] + sum(columns))

    def __getitem__(self, index: tuple[int, ...]) -> Any:
        """One cell, in padded coordinates. IndexError if it is clipped, negative or outside."""
        *planes, row, column = _checked_index(index, self.shape)
        cell = int(self._sources(0, np.array(row))), int(self._sources(1, np.array(column)))
        if CLIPPED in cell:
            raise IndexError(f"Row {row}, column {column} is clipped: there is no cell there.")
        return self._constant if CONSTANT in cell else self._input[*planes, *cell]

    def clipping_offset_row(self, row: int) -> int:
        """The step from a padded row back to ``[top, top + H]``; 0 unless rows are clipped."""
        return self._clipping_offset(0, row)

    def clipping_offset_col(self, column: int) -> int:
        """The step from a padded column back to ``[left, left + W]``; 0 unless clipped."""
        return self._clipping_offset(1, column)

    def backward_channel(self, grad_padded: ArrayLike, n: int, c: int, grad_input: Array) -> None:
        """Overwrite ``grad_input[n, c]`` with the adjoint of reading, given ``(Hp, Wp)``."""
        self._backward(grad_padded, (n, c), grad_input)

    def backward_image(self, grad_padded: ArrayLike, n: int, grad_input: Array) -> None:
        """Overwrite ``grad_input[n]`` with the adjoint of reading, given ``(C, Hp, Wp)``."""
        self._backward(grad_padded, (n,), grad_input)

    def _sources(self, axis: int, padded: Array) -> Array:
        size = self._input.shape[axis - 2]
        return source_index(padded - self._padding[axis][0], size, self._modes[axis])

    def _clipping_offset(self, axis: int, position: int) -> int:
        if self._modes[axis] != "clipped":
            return 0
        first = self._padding[axis][0]
        return int(min(max(position, first), first + self._input.shape[axis - 2]) - position)

    def _backward(self, grad_padded: ArrayLike, index: tuple[int, ...], grad_input: Array) -> None:
        grad = np.asarray(grad_padded)
        expected = self.shape[len(index) - 4 :]
        if grad.shape != expected:
            raise PoolingError(f"grad_padded must have shape {expected}, not {grad.shape}.")
        shape = self._input.shape
        if not isinstance(grad_input, np.ndarray) or grad_input.shape != shape:
            raise PoolingError(f"grad_input must be an array of the input's shape, {shape}.")
        if not np.can_cast(grad.dtype, grad_input.dtype, "same_kind"):
            raise PoolingError(f"grad_input must hold {grad.dtype}, but is {grad_input.dtype}.")
        images = grad_input if grad_input.ndim == 4 else grad_input[None]
        target = images[_checked_index(index, images.shape[: len(index)])]

        rows, columns = (self._sources(axis, np.arange(expected[axis - 2])) for axis in (0, 1))
        copied = grad[..., rows >= 0, :][..., columns >= 0]
        target[...] = 0
        np.add.at(target, (..., rows[rows >= 0, None], columns[columns >= 0]), copied)  # type: ignore[arg-type]


def _checked_index(index: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    if not isinstance(index, tuple) or len(index) != len(shape):
        raise IndexError(f"Give {len(shape)} whole numbers as the index, not {index!r}.")
    index = tuple(map(operator.index, index))
    if not all(0 <= one < size for one, size in zip(index, shape, strict=True)):
        raise IndexError(f"The index {index} is outside {shape}.")
    return index
