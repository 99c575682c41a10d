"""Running a job through a service."""

import shlex
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import typer

from xpool.cli.printing import print_files, print_json, print_warnings, print_written
from xpool.client import Client, Job, ServiceError
from xpool.client.downloads import check_download, local_path
from xpool.client.service import checked_key
from xpool.labels.attributes import without
from xpool.results.targets import check_apart
from xpool.schema.documents import FileOutcomes
from xpool.schema.formats import choose_format, is_named_ome
from xpool.schema.locations import data_names, locations, names_in, rename
from xpool.schema.request import FormatName, JobSpec
from xpool.schema.templates import is_template
from xpool.storage import holds_anything
from xpool_kernels import PoolingError


def connect(url: str) -> Client:
    """A wrong URL or token fails at once. After that, the client waits out a restart."""
    try:
        with Client(url, patience=0) as probe:
            probe.jobs(limit=1)
    except ServiceError as error:
        if error.status == 401:
            raise PoolingError("The service needs its token. Set XPOOL_TOKEN to it.") from error
        raise
    return Client(url)


def wait_for(job: Job) -> None:
    with warnings.catch_warnings(action="ignore"):
        job.wait()
    print_warnings(job.document["warnings"])


def run_on_service(
    spec: JobSpec,
    url: str,
    *,
    plan_only: bool,
    upload: bool,
    wait: bool,
    key: str | None,
    as_json: bool,
) -> None:
    key = None if key is None else checked_key(key)
    inputs = spec.inputs.model_dump(exclude_unset=True)
    target = str(spec.inputs.target)
    files = _local_files(inputs) if upload else {}
    download = None
    if upload and is_template(target):
        raise PoolingError(
            "--upload sends one source and fetches one result. For a result for each file, "
            "use paths in the service's data roots, or run the job on this machine."
        )
    if upload and _is_local(target):
        download = _check_target(spec, inputs, files)
        inputs = without(inputs, "target", "overwrite")
        if format := _format(spec):
            inputs["format"] = format
    with connect(url) as client, ExitStack() as uploads:
        sent = {name: [_send(client, one, uploads) for one in files[name]] for name in files}
        rename(inputs, sent)
        if plan_only:
            plan = _plan(client, spec, inputs)
            if download:
                plan |= {"target": str(download), "replaces": holds_anything(download)}
            return print_json(plan)
        job = client.submit(spec.process, idempotency_key=key, **inputs)
        if not wait:
            # The service keeps the uploads that the job needs, and gives up those of a retry.
            return _print_submitted(job, url, download, as_json)
        with _left_running(job, url, uploads):
            if is_template(target):
                outcomes = _wait_for_files(job, target)
                return print_files(job.document, outcomes, target, as_json)
            wait_for(job)
            if download:
                target = str(job.download(download, overwrite=spec.inputs.overwrite))
        outcome = {**job.document, "target": target}
        if download:
            _remove_kept_result(job)
    return print_written(outcome, spec.inputs.target, as_json)


def _plan(client: Client, spec: JobSpec, inputs: dict[str, Any]) -> dict[str, Any]:
    """A target that needs overwrite is only a warning, as it is without a service."""
    try:
        return client.plan(spec.process, **inputs)
    except ServiceError as error:
        if error.status != 409 or spec.inputs.append or spec.inputs.skip_existing:
            raise
        plan = client.plan(spec.process, **inputs | {"overwrite": True})
        return plan | {"warnings": [*plan["warnings"], str(error)]}


def _wait_for_files(job: Job, target: str) -> FileOutcomes:
    """A failed job's message names only so many files."""
    with warnings.catch_warnings(action="ignore"), suppress(ServiceError):
        job.wait()
    found = {"target": target, "files": job.files(), "warnings": job.document["warnings"]}
    return FileOutcomes.model_validate(found)


def _print_submitted(job: Job, url: str, download: Path | None, as_json: bool) -> None:
    print_warnings(job.document["warnings"])
    if download:
        command = shlex.join(["xpool", "jobs", "fetch", job.id, str(download), "--server", url])
        typer.echo(f"The service will keep the result for: {command}", err=True)
    if as_json:
        print_json(job.document)
    else:
        typer.echo(job.id)


def _is_local(name: str) -> bool:
    return "://" not in name and not name.startswith(("job:", "upload:"))


def _local_files(inputs: dict[str, Any]) -> dict[str, list[Path]]:
    # Imported on demand: the readers take long to load.
    from xpool.sources.opening import Sources, UnconfinedResolver

    names = filter(_is_local, data_names(inputs))
    expand = Sources(UnconfinedResolver()).expand
    return {name: [Path(str(one)) for _, one in expand(name)] for name in names}


def _check_target(spec: JobSpec, inputs: dict[str, Any], files: dict[str, list[Path]]) -> Path:
    """Before anything is sent."""
    from xpool.results.lookalikes import check_unlike

    path = local_path(str(spec.inputs.target)).resolve()
    check_apart(path, chain(*files.values()))
    for _, owner, key in locations(inputs):
        if series := files.get(names_in(owner[key])[-1]):
            check_unlike(path, series[-1], spec.inputs.group, is_grid=key == "like")
    suffix = choose_format(spec.inputs.format, spec.inputs.target).suffixes[0]
    check_download(path, suffix, spec.inputs.overwrite)
    return path


def _format(spec: JobSpec) -> FormatName | None:
    """What the target's name implies, since the service does not see it."""
    inputs = spec.inputs
    is_ome = spec.process == "pyramid" and is_named_ome(inputs.target)
    name = choose_format(inputs.format, inputs.target, prefers_ome=is_ome).name
    # Plain Zarr is left open, since the service knows if the source is an OME-Zarr.
    return inputs.format if name == "zarr" else name


def _remove_kept_result(job: Job) -> None:
    try:
        job.delete()
    except ServiceError as error:  # The command has its result all the same.
        typer.echo(f"Warning: the service still keeps the result of {job.id}. {error}", err=True)


def _send(client: Client, path: Path, uploads: ExitStack) -> str:
    def remove() -> None:
        with suppress(ServiceError):  # Then the service does it.
            client.delete_upload(source)

    typer.echo(f"Uploading {path}", err=True)
    source = client.upload(path, temporary=True)
    uploads.callback(remove)
    return source


@contextmanager
def _left_running(job: Job, url: str, uploads: ExitStack) -> Iterator[None]:
    """A job outlives this command, and the service then removes its uploads when it ends."""
    try:
        yield
    except BaseException:
        if (status := job.document["status"]) in ("accepted", "running"):
            uploads.pop_all()
        if status not in ("failed", "dismissed"):
            typer.echo(
                f"The job stays on the service: xpool jobs show {job.id} --server {url}", err=True
            )
        raise
