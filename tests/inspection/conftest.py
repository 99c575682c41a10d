"""Real jobs to preview."""

import pytest
import xarray as xr

from tests.inspection.pictures import MIB
from xpool.cli.running import run_here
from xpool.inspection.preview.choosing import PreviewChoice, choose_planes
from xpool.inspection.preview.drawing import draw
from xpool.schema.formats import FORMATS
from xpool.schema.request import JobSpec
from xpool.sources.opening import Sources, UnconfinedResolver


@pytest.fixture
def run(tmp_path):
    """Runs a job, and gives a function that previews it."""

    def run(source, process="pool", format="zarr", **inputs):
        if isinstance(source, xr.Dataset):
            source.to_netcdf(source := tmp_path / "source.nc")
        target = str(tmp_path / f"result{FORMATS[format].suffixes[0]}")
        inputs |= {"source": str(source), "target": target, "format": format, "engine": "numpy"}
        spec = JobSpec(process=process, inputs=inputs)
        run_here(spec, plan_only=False, scheduler=None, threads=1)

        def preview(*choice, memory=4096 * MIB, **named):
            planes = choose_planes(
                spec,
                format,
                lambda: Sources(UnconfinedResolver()).open(spec.inputs.source),
                lambda group: Sources(UnconfinedResolver()).open(target, group),
                Sources(UnconfinedResolver()).open_grid,
                PreviewChoice(*choice, **named),
            )
            return draw(planes, memory)

        return preview

    return run
