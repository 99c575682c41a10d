"""A job on a service."""

import os
import time
import warnings
from pathlib import Path
from typing import Any, Self

import httpx
from rich.console import Console
from rich.progress import Progress, TextColumn

from xpool.client.connection import Connection, ServiceError
from xpool.client.downloads import save
from xpool.schema.documents import FileOutcomes, JobDocument, ReadToken, Results, Status
from xpool.schema.templates import per_file_only


class Job:
    """A job, from `Client.submit`, `Client.job` or `Client.jobs`."""

    def __init__(self, connection: Connection, document: JobDocument) -> None:
        self._connection, self._document = connection, document
        self._path = f"jobs/{document.jobID}"

    def __repr__(self) -> str:
        return f"<Job {self.id}: {self._document.processID}, {self._document.status}>"

    @property
    def id(self) -> str:
        return self._document.jobID

    @property
    def status(self) -> Status:
        """Until the job has ended, this asks the service, as `progress` and `message` do."""
        return self._current().status

    @property
    def progress(self) -> int:
        return self._current().progress

    @property
    def message(self) -> str:
        return self._current().message

    @property
    def document(self) -> dict[str, Any]:
        """The job as the service last described it, in plain JSON values."""
        return self._document.model_dump(mode="json", exclude_none=True)

    def wait(self, timeout: float | None = None, *, progress: bool | None = None) -> Self:
        """Wait until the job has succeeded, and issue its warnings.

        Parameters
        ----------
        timeout : float, optional
            Seconds after which to raise `TimeoutError`. The job goes on.
        progress : bool, optional
            Whether to show a progress bar. By default, in a terminal or a notebook.

        Raises
        ------
        ServiceError
            If the job failed or was cancelled.
        """
        began = time.monotonic()
        with _bar(progress) as bar:
            task = bar.add_task("", total=100)
            while True:
                seen = self._current()
                bar.update(task, completed=seen.progress, description=seen.message)
                if self._has_ended:
                    break
                waited = time.monotonic() - began
                if timeout is not None and waited >= timeout:
                    raise TimeoutError(f"Job {self.id} is still {seen.status} after {timeout} s.")
                # Polls pass any proxy. At this pace they notice the end a twentieth late at most.
                time.sleep(min(0.02 + waited / 20, 1))
        if seen.status != "successful":
            verb = "failed" if seen.status == "failed" else "was dismissed"
            raise ServiceError(f"Job {self.id} {verb}: {seen.message}")
        for warning in seen.warnings:
            warnings.warn(warning, stacklevel=2)
        return self

    def cancel(self) -> None:
        """Stop the job. One that has ended stays as it is."""
        self._document = self._connection.ask(JobDocument, "POST", f"{self._path}/cancel")

    def delete(self) -> None:
        """Stop the job, and remove its result if the service keeps it. A target stays."""
        self._document = self._connection.ask(JobDocument, "DELETE", self._path)

    def open(self) -> Any:
        """The result as a Dataset, or a pyramid's as a DataTree, backed by Dask.

        Values are fetched when they are used.
        """
        # Imported on demand: Zarr and Dask take long to load.
        from xpool.client.opening import open_result

        path = self._own(self._results().result.href)
        # The result may outlive its client, and travel to other people's Dask workers.
        token = self._connection.ask(ReadToken, "GET", f"{self._path}/read-token").token
        reader = self._connection.with_token(token)
        return open_result(reader, path, self._document.processID == "pyramid")

    def download(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Save the result, which appears at ``path`` whole or not at all.

        A Zarr store becomes a folder, or a zip file if ``path`` ends in ``.zip``.
        """
        result = self._results().result
        suffix = Path(self._own(result.href)).suffix
        return save(self._connection, self._own(result.download), suffix, path, overwrite)

    def files(self) -> list[dict[str, str]]:
        """For an ended job with a result for each file: ``source``, ``target`` and ``status`` of
        each, and a ``message`` if it failed."""
        outcomes = self._connection.ask(FileOutcomes, "GET", f"{self._path}/files")
        return [one.model_dump(exclude_none=True) for one in outcomes.files]

    @property
    def _has_ended(self) -> bool:
        return self._document.status not in ("accepted", "running")

    def _current(self) -> JobDocument:
        if not self._has_ended:
            self._document = self._connection.ask(JobDocument, "GET", self._path)
        return self._document

    def _results(self) -> Results:
        results = self._connection.ask(Results, "GET", f"{self._path}/results?response=document")
        if results.result.type == "application/json":
            raise ServiceError(per_file_only(str(results.target)))
        return results

    def _own(self, href: str) -> str:
        """A link as a path below the client's URL. Behind a proxy, it may name another host."""
        _, found, rest = httpx.URL(href).raw_path.decode().partition(f"/{self._path}/")
        if not found:
            raise ServiceError(f"The service's link {href} does not belong to job {self.id}.")
        return f"{self._path}/{rest}"


def _bar(shown: bool | None) -> Progress:
    console = Console(stderr=True)
    if shown is None:
        shown = console.is_terminal or console.is_jupyter
    # A message may quote a file's name, whose brackets are no markup.
    message = TextColumn("{task.description}", markup=False)
    columns = (message, *Progress.get_default_columns()[1:])
    return Progress(*columns, console=console, disable=not shown, redirect_stdout=False)
