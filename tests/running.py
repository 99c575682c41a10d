"""Jobs run in this process, on threads."""

from functools import partial

import xarray as xr

from xpool.cli.running import run_here
from xpool.execution.run import run_job
from xpool.execution.threads import local_threads
from xpool.execution.watching import Watcher
from xpool.formats.zarr.reader import store_at
from xpool.planning.plan import make_plan
from xpool.schema.request import JobSpec
from xpool.sources.opening import UnconfinedResolver
from xpool.storage.paths import locate


def job(source, target, process="pool", **options):
    source = source if isinstance(source, list) else str(source)
    inputs = {"source": source, "target": str(target), "engine": "numpy", "window": 2}
    return JobSpec(process=process, inputs=inputs | options)


def load(place):
    if place.suffix == ".zarr":
        return xr.open_zarr(store_at(place, read_only=True), chunks=None).load()
    return xr.load_dataset(place.read_bytes(), engine="netcdf4")


def run(source, target, process="pool", **options):
    """As the command line does."""
    run_here(job(source, target, process, **options), plan_only=False, scheduler=None, threads=2)
    return load(target)


def run_once(spec, watcher=None, job_id="job", threads=1):
    """As a service does, but the staging folder stays."""
    with local_threads(threads) as workers:
        plan_for, target = (
            partial(make_plan, spec, UnconfinedResolver()),
            locate(spec.inputs.target),
        )
        run_job(spec, plan_for, target, job_id, workers, watcher or Watcher())


class After(Watcher):
    """Acts once, when so many blocks are done. By default it stops the job."""

    def __init__(self, blocks, action=None):
        super().__init__()
        self.blocks, self.action, self.reports = blocks, action or self.stop.set, []

    def report(self, done, total, message):
        self.reports.append(done)
        if self.action and done >= self.blocks:
            action, self.action = self.action, None
            action()
