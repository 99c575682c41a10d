"""What a result is called when it is saved."""

import re

from xpool.jobs.model import Job
from xpool.schema.formats import FORMATS
from xpool.schema.locations import names_in
from xpool.server.callers import Caller
from xpool.storage.paths import locate

_MADE = {"pool": "pooled", "pyramid": "pyramid", "backward": "gradient"}
_SUFFIXES = re.compile(r"(\.(ome|zarr))*\.[a-z][a-z0-9]{0,6}$", re.IGNORECASE)
_PATTERN = re.compile(r"[*?\[].*")
# A file's name may have 255 bytes, and a letter up to four.
_LONGEST_STEM = 50


def file_name(caller: Caller, job: Job) -> str:
    """Its target's name, or else one after its source, such as sst-pooled.nc."""
    if job.target:
        return locate(job.target).name
    return f"{_source_stem(caller, job)}-{_MADE[job.spec.process]}{FORMATS[job.format].suffixes[0]}"


def _source_stem(caller: Caller, job: Job) -> str:
    """Of the first file, or of the job whose result that is. Of a glob, the part that is fixed."""
    first = names_in(job.spec.inputs.source)[0]
    while first.startswith("job:") and (earlier := caller.job(first.removeprefix("job:"))):
        job, first = earlier, earlier.target or names_in(earlier.spec.inputs.source)[0]
    if first.startswith(("job:", "upload:")):
        return _harmless(job.upload_names.get(first, ""))
    return _harmless(_PATTERN.sub("", first).rstrip("/").rpartition("/")[2])


def _harmless(name: str) -> str:
    """Without what a browser would change, or a shell or fsspec would take for more than text."""
    stem = re.sub(r"[^\w. -]", "_", _SUFFIXES.sub("", name))
    return stem[:_LONGEST_STEM].strip("._ -") or "result"
