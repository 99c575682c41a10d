"""A job of either kind as it is submitted: what is refused at once, and what a dry run shows."""

from pathlib import PurePosixPath

from xpool.errors import TargetExistsError
from xpool.formats.zarr.marker import MARKER
from xpool.planning.each_file import FilesPlan, plan_files
from xpool.planning.plan import Plan, make_plan
from xpool.results.ledger import ledger_folder
from xpool.results.targets import has_result
from xpool.schema.capacity import Capacity
from xpool.schema.documents import PlanDocument
from xpool.schema.limits import Limits
from xpool.schema.locations import names_in
from xpool.schema.request import Inputs, JobSpec
from xpool.schema.templates import check_placeholders, is_template
from xpool.sources.opening import PathResolver, Report, Sources
from xpool.storage import holds_anything
from xpool.storage.faults import storage_faults
from xpool_kernels import PoolingError
from xpool_kernels.errors import concerning


@storage_faults()
@concerning("source")  # What no option causes, the data does.
def plan_submitted(
    spec: JobSpec,
    resolver: PathResolver,
    capacity: Capacity,
    report: Report | None = None,
    limits: Limits | None = None,
) -> Plan | FilesPlan:
    check_file_options(inputs := spec.inputs)
    if is_template(inputs.target):
        return plan_files(spec, resolver, capacity, limits)
    _check_no_folder(inputs, resolver)
    return make_plan(spec, resolver, capacity, report, limits)


def check_file_options(inputs: Inputs) -> None:
    check_placeholders(inputs.target or "")
    if inputs.skip_existing and inputs.overwrite:
        raise PoolingError(
            "skip_existing and overwrite contradict each other. Set one of them.",
            option="skip_existing",
        )
    for name in ("skip_existing", "keep_going"):
        if getattr(inputs, name) and not is_template(inputs.target):
            raise PoolingError(
                f"{name} is for one result for each file. Give a target such as 'out/{{stem}}.nc'.",
                option=name,
            )


@storage_faults()
def dry_run(plan: Plan | FilesPlan) -> PlanDocument:
    """With what may change from one moment to the next. For many results, the first's figures."""
    if isinstance(plan, FilesPlan):
        first, files = plan.first(), plan.pending()
        warnings = [*plan.warnings, *first.warnings]
        about = {"files": [str(one.source) for one in files]}
        about["targets"] = [str(one.target) for one in files]
        replaces = not first.extends and any(has_result(one.target) for one in files)
    else:
        first, warnings = plan, [*plan.warnings]
        about = {"files": [*dict.fromkeys(map(str, plan.sources.files))]}
        replaces = plan.target is not None and holds_anything(plan.target) and not plan.extends
    resumes = isinstance(plan, FilesPlan) and ledger_folder(plan.target, plan.spec, None).exists()
    try:
        if not resumes:
            plan.check_target()
    except TargetExistsError as error:
        warnings.append(str(error))
    target = plan.target and str(plan.target)
    update = {**about, "target": target, "replaces": replaces, "warnings": warnings}
    return first.document().model_copy(update=update)


@concerning("target")
def _check_no_folder(inputs: Inputs, resolver: PathResolver) -> None:
    """Many files and a target that looks like a folder for their results could mean two things."""
    typed = inputs.target
    if typed is None or inputs.format or PurePosixPath(typed).suffix.lower() == ".zarr":
        return
    target = resolver.target(typed)
    if not (typed.endswith("/") or target.is_dir()) or (target / MARKER).exists():
        return
    expand = Sources(resolver).expand
    if (count := sum(len(expand(name)) for name in names_in(inputs.source))) > 1:
        folder = typed.rstrip("/")
        raise PoolingError(
            f"The target {typed!r} is a folder, and there are {count} sources. For one result for "
            f"each, give '{folder}/{{stem}}.nc'. To join them in one, name it, as in "
            f"'{folder}/all.zarr', or set format to zarr to make the folder itself a Zarr store."
        )
