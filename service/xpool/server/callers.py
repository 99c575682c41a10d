"""A route's only way to the jobs and the files, so that none can show another user's."""

from typing import Annotated

from fastapi import Depends, Request

from xpool.jobs.files import Files
from xpool.jobs.model import POLLED, Delivery, Job
from xpool.jobs.runner import Runner
from xpool.jobs.store import JobStore
from xpool.jobs.view import UserView
from xpool.schema.documents import PlanDocument
from xpool.schema.request import JobSpec
from xpool.server.folders import Folder, list_folder
from xpool.server.problems import OgcError
from xpool.server.threads import STATUS


class Caller(UserView):
    """What the sender of a request may see and do."""

    def __init__(self, store: JobStore, files: Files, runner: Runner, user: str) -> None:
        super().__init__(user, store, files, runner.limits)
        self._runner = runner

    def find_job(self, job_id: str) -> Job:
        if job := self.job(job_id):
            return job
        raise OgcError(404, "no-such-job", f"There is no job {job_id!r}. GET /jobs lists them.")

    async def poll_job(self, job_id: str) -> Job:
        """To hand the work to a thread takes longer than the work, unless that has to wait."""
        with self._store.if_free() as is_free:
            if is_free:
                return self.find_job(job_id)
        return await STATUS.run(self.find_job, job_id)

    def dry_run(self, spec: JobSpec) -> PlanDocument:
        return self._runner.dry_run(spec, self.user)

    def submit(self, spec: JobSpec, key: str | None, delivery: Delivery = POLLED) -> Job:
        return self._runner.submit(spec, key, delivery, self.user)

    def cancel(self, job_id: str) -> None:
        self._runner.cancel(self.find_job(job_id), self.user)

    def dismiss(self, job_id: str) -> None:
        self._runner.dismiss(self.find_job(job_id), self.user)

    def folder(self, path: str, prefix: str) -> Folder:
        if path:
            self.source(path)
        return list_folder(self._files, path, prefix)


async def caller_of(request: Request) -> Caller:
    """A route that is open to all has no user, and fails here."""
    caller: Caller = request.app.state.caller_for(request.user)
    return caller


TheCaller = Annotated[Caller, Depends(caller_of)]
