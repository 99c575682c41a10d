"""How each format holds a pyramid."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import PurePath
from typing import TypeAlias

import xarray as xr
import zarr

from xpool.errors import listed
from xpool.formats.outputs import OUTPUTS, Output, choose_output
from xpool.formats.tiff import cog
from xpool.formats.zarr import multiscales
from xpool.formats.zarr import ome_writer as ome_result
from xpool.formats.zarr import writer as zarr_result
from xpool.formats.zarr.reader import store_at
from xpool.operations import ResultLayout
from xpool.operations.levels import Pyramid
from xpool.planning.pooling import for_file, template
from xpool.planning.sweeps import OutputArray, Placed
from xpool.planning.work import Stage
from xpool.results.chunked import Chunked
from xpool.results.workspace import Workspace
from xpool.schema.request import FORMATS, Inputs
from xpool.storage.paths import StoragePath
from xpool_kernels import PoolingError

Finals: TypeAlias = Sequence[Mapping[Hashable, OutputArray]]
"""For each level, its variables' arrays."""


@dataclass(frozen=True)
class Container:
    """As a Zarr group for each level."""

    output: Output
    inputs: Inputs
    pyramid: Pyramid
    source: xr.Dataset

    @cached_property
    def levels(self) -> list[ResultLayout]:
        return [for_file(level) for level in self.pyramid.levels]

    def holds(self, name: Hashable) -> bool:
        return True

    def check(self) -> list[str]:
        """Returns warnings."""
        return []

    def create(self, space: Workspace, finals: Finals) -> None:
        pyramid, form = self.pyramid, (self.inputs.zarr_format, self.inputs.codec)
        attrs, levels = multiscales.describe(
            list(map(template, self.levels)), pyramid.raster, pyramid.reductions, pyramid.factor
        )
        zarr_result.create(xr.Dataset(attrs=attrs), {}, space.result, *form)
        for number, (level, slots) in enumerate(zip(levels, finals, strict=True)):
            chunks = {name: chunk_shape(slot, slot.expr.dims) for name, slot in slots.items()}
            zarr_result.create(level, chunks, space.result / str(number), *form)
        zarr.consolidate_metadata(store_at(space.result, read_only=False), zarr_format=form[0])

    def place(self, space: Workspace, slot: OutputArray) -> Placed | None:
        """None for an array that is only staged."""
        return self._in_store(space, space.result / f"{slot.level}/{slot.name}", slot, None)

    def last_stages(
        self, space: Workspace, arrays: Sequence[Mapping[Hashable, Chunked]], threads: int
    ) -> list[Stage]:
        return []

    def _in_store(
        self,
        space: Workspace,
        place: StoragePath,
        slot: OutputArray,
        dims: Sequence[Hashable] | None,
    ) -> Placed:
        dims, form = dims or slot.expr.dims, (self.inputs.codec, self.inputs.zarr_format)
        shape = tuple(slot.expr.sizes[dim] for dim in dims)
        array = Chunked(space, place, shape, chunk_shape(slot, dims), slot.expr.dtype, *form)
        return Placed(array, dims)


class _OmeLayout(Container):
    def holds(self, name: Hashable) -> bool:
        return name in self.pyramid.ladders

    def check(self) -> list[str]:
        if self.inputs.zarr_format != 3:
            raise PoolingError("OME-Zarr 0.5 is Zarr 3. Leave zarr_format out, or use format zarr.")
        if len(self.pyramid.ladders) > 1:
            raise PoolingError(
                f"An OME-Zarr holds one variable, not {listed(self.pyramid.ladders)}. "
                "Choose one with variables, or use format zarr."
            )
        self._image.check()
        return []

    def create(self, space: Workspace, finals: Finals) -> None:
        slots = [slot for level in finals for slot in level.values()]
        arrays = [self.place(space, slot).array for slot in slots]
        shapes = [(array.shape, array.chunks) for array in arrays]
        self._image.create(shapes, space.result, self.inputs.codec)

    def place(self, space: Workspace, slot: OutputArray) -> Placed:
        return self._in_store(space, space.result / str(slot.level), slot, self._image.dims)

    @cached_property
    def _image(self) -> ome_result.Image:
        ((name, reduction),) = self.pyramid.reductions.items()
        level, own = template(self.levels[0]), self.source.encoding.get("ome") or {}
        return ome_result.Image(
            level, name, self.pyramid.raster, reduction, self.pyramid.factor, own
        )


class _CogLayout(Container):
    def holds(self, name: Hashable) -> bool:
        return name in self.pyramid.ladders

    def check(self) -> list[str]:
        top = self.pyramid.factor ** (len(self.levels) - 1)
        return cog.check(template(self.levels[0]), self.pyramid.raster, top, self.inputs.codec)

    def create(self, space: Workspace, finals: Finals) -> None:
        pass

    def place(self, space: Workspace, slot: OutputArray) -> None:
        return None

    def last_stages(
        self, space: Workspace, arrays: Sequence[Mapping[Hashable, Chunked]], threads: int
    ) -> list[Stage]:
        write = partial(self._write, space, arrays, threads)
        return [Stage("write_geotiff", 1, write, "Writing the file")]

    def _write(
        self, space: Workspace, arrays: Sequence[Mapping[Hashable, Chunked]], threads: int, _: int
    ) -> None:
        levels = [template(level) for level in self.levels]
        for level, staged in zip(levels, arrays, strict=True):
            for name, array in staged.items():
                level.variables[name].data = array.as_dask()
        with space.new_file() as path:
            cog.write(
                levels, self.pyramid.raster, self.pyramid.factor, path, self.inputs.codec, threads
            )


LAYOUTS: Mapping[str, type[Container]] = {
    "zarr": Container,
    "ome-zarr": _OmeLayout,
    "geotiff": _CogLayout,
}


def choose_pyramid_output(inputs: Inputs, source: xr.Dataset) -> Output:
    output = choose_output(inputs.format, inputs.target)
    if output.name not in FORMATS["pyramid"]:
        raise PoolingError(f"A pyramid cannot be {output.name}. End the target in .zarr or .tif.")
    named_so = PurePath(inputs.target or "").name.lower().endswith(".ome.zarr")
    like_source = source.encoding.get("ome") and inputs.zarr_format == 3
    if inputs.format is None and output.name == "zarr" and (named_so or like_source):
        return OUTPUTS["ome-zarr"]
    return output


def chunk_shape(slot: OutputArray, dims: Sequence[Hashable]) -> tuple[int, ...]:
    return tuple(slot.chunk[dim] for dim in dims)
