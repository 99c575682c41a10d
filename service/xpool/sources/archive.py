"""Files that each have their place along the dimensions that join them."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import xarray as xr

from xpool.formats.joining import Piece, joined
from xpool.sources.comparing import differs_within
from xpool.sources.members import Member, unlike
from xpool.sources.ordering import Layout


@dataclass(frozen=True)
class Archive:
    """The files of a series or a mosaic, in order."""

    files: Sequence[Member]
    layouts: Mapping[Hashable, Layout]
    tiled: Sequence[Hashable]
    """Those of the joining dimensions that are rows or columns."""

    @classmethod
    def in_order(
        cls, files: Sequence[Member], layouts: Mapping[Hashable, Layout], tiled: Sequence[Hashable]
    ) -> Self:
        """The earliest first, and without empty files. Tiles stay in their order of precedence."""
        along = [one.spans for dim, one in layouts.items() if dim not in tiled]
        order = [n for n in range(len(files)) if all(one[n].stop > one[n].start for one in along)]
        order = sorted(order, key=lambda n: [one[n].start for one in along]) or [0]
        layouts = {
            d: one._replace(spans=[one.spans[n] for n in order]) for d, one in layouts.items()
        }
        return cls([files[n] for n in order], layouts, tiled)

    @property
    def stacked(self) -> list[Hashable]:
        """The other joining dimensions."""
        return [dim for dim in self.layouts if dim not in self.tiled]

    def groups(self, dims: Iterable[Hashable]) -> Collection[list[int]]:
        """The numbers of the files, by their cells along these dimensions."""
        along, groups = [self.layouts[dim].spans for dim in dims], defaultdict(list)
        for n in range(len(self.files)):
            groups[tuple((one[n].start, one[n].stop) for one in along)].append(n)
        return groups.values()

    def dims_of(self, name: Hashable) -> tuple[Hashable, ...]:
        """A file may have a joining dimension only as a scalar, as a single GRIB message does."""
        kinds: dict[Hashable, Member] = {}
        for file in self.files:
            one = file.dataset.variables[name]
            kinds.setdefault((one.dims, one.shape), file)
        fullest = max(kinds.values(), key=lambda file: file.dataset.variables[name].ndim)
        ours = fullest.dataset.variables[name]
        for file in kinds.values():
            theirs, sizes = file.dataset.variables[name], file.dataset.sizes
            dims = tuple(dim for dim in ours.dims if dim in sizes or dim not in self.layouts)
            fixed = (dim for dim in dims if dim not in self.layouts)
            if theirs.dims != dims or any(ours.sizes[dim] != sizes[dim] for dim in fixed):
                reason = f"{str(name)!r} is {dict(ours.sizes)} and {dict(theirs.sizes)}"
                raise unlike(fullest, file, reason)
        return ours.dims

    def varies(self, name: Hashable, along: Collection[Hashable]) -> bool:
        """Whether it differs between files that only these dimensions tell apart."""
        groups = self.groups(dim for dim in self.layouts if dim not in along)
        return differs_within(name, ([self.files[n] for n in one] for one in groups))

    def join(self, name: Hashable, dims: Sequence[Hashable]) -> xr.Variable:
        first = self.files[0].dataset
        if not (along := [dim for dim in dims if dim in self.layouts]):
            return first.variables[name].copy(deep=False)
        sizes = {dim: self.layouts[dim].size if dim in along else first.sizes[dim] for dim in dims}
        spans = [
            self.layouts[dim].spans if dim in along else [slice(0, size)] * len(self.files)
            for dim, size in sizes.items()
        ]
        pieces = [
            Piece(file.name, file.dataset.variables[name], box)
            for file, box in zip(self.files, zip(*spans, strict=True), strict=True)
        ]
        if len(along) < len(self.layouts):  # Of files that repeat one another, one is enough.
            pieces = [pieces[numbers[0]] for numbers in self.groups(along)]
        return joined(name, pieces, sizes)
