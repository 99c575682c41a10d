"""What is checked before a job joins the queue."""

from dataclasses import dataclass

from xpool.errors import ConflictError
from xpool.execution.one_file import is_large
from xpool.jobs.awaiting import outline_if_waiting
from xpool.jobs.model import Outline
from xpool.jobs.store import JobStore
from xpool.jobs.targets import Targets, changed_by
from xpool.jobs.view import UserView
from xpool.planning.each_file import FilesPlan
from xpool.planning.plan import Plan
from xpool.planning.submission import plan_submitted
from xpool.schema.capacity import Capacity
from xpool.schema.documents import ADMIN
from xpool.schema.limits import Limits
from xpool.schema.request import JobSpec
from xpool.storage.paths import StoragePath

_SMALL_BLOCKS = 32


@dataclass(frozen=True)
class Admission:
    """The checks of one user's request."""

    view: UserView
    store: JobStore
    targets: Targets
    limits: Limits
    capacity: Capacity

    def plan(self, spec: JobSpec) -> Plan | FilesPlan:
        plan = plan_submitted(spec, self.view, self.capacity, limits=self.limits)
        self.check_target(plan.target)
        if isinstance(plan, FilesPlan):
            self.targets.check(self.view.user, changed_by(plan))
        return plan

    def outline(self, spec: JobSpec) -> tuple[Outline, Plan | None]:
        """With the job's plan, if one can be made now and run as it is."""
        self.limits.check_inputs(spec.inputs)
        if outline := outline_if_waiting(self.view, spec, self.check_target):
            return outline, None
        (plan := self.plan(spec)).check_target()
        is_many = isinstance(plan, FilesPlan)
        first, count = (plan.first(), len(plan.files)) if isinstance(plan, FilesPlan) else (plan, 1)
        outline = Outline(
            first.tasks.format.name,
            plan.target,
            plan.warnings,
            is_small=count * first.tasks.blocks <= _SMALL_BLOCKS and not is_large(first, count),
            kept_bytes=first.document().result_bytes if plan.target is None else 0,
        )
        return outline, None if is_many else first

    def check_queue(self, free_places: int) -> None:
        """Jobs that are about to start do not wait."""
        user = self.view.user
        waiting, own = (self.store.count_by_status(one).get("accepted", 0) for one in (None, user))
        self.limits.check_queue(waiting - free_places, 0 if user == ADMIN else own - free_places)

    def check_target(self, target: StoragePath | None) -> None:
        self.check_unclaimed(target)
        if target is not None:
            self.targets.check(self.view.user, [target])

    def check_unclaimed(self, target: StoragePath | None) -> None:
        if target is not None and (other := self.store.active_writer(target)):
            raise ConflictError(
                f"{other.named_for(self.view.user)} is to write {other.target}. "
                "Wait for it, or choose another target.",
                option="target",
            )
