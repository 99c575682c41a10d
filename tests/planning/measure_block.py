"""Prints the planned and the real peak memory of one block of each job on standard input."""

import ctypes
import json
import re
import sys
from pathlib import Path

from xpool.planning.plan import make_plan
from xpool.results.staging import staged
from xpool.schema.capacity import Capacity
from xpool.schema.request import JobSpec
from xpool.sources.opening import UnconfinedResolver
from xpool.storage.stamps import Stamp


def resident(kind):
    return 1024 * int(re.search(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(spec):
    plan = make_plan(spec, UnconfinedResolver(), Capacity.of_process(1, 2**30))
    with staged(plan.target, None) as staging:
        staging.start_afresh(plan.basis(Stamp()), plan.tasks.format.name, plan.tasks.create)
        with staging.space.in_use() as space:
            stage = plan.tasks.stages(space)[0]
            stage.run(stage.count // 2)  # Imports and compiles.
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
            before = resident("VmRSS")
            stage.run(stage.count // 2)
            real = resident("VmHWM") - before
        staging.clear()
    variables = plan.document().variables.values()
    return max(one.memory_per_block for one in variables), real


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(measure(JobSpec.model_validate_json(line))), flush=True)
