"""For Dask workers: logs each block, and makes those of some variables slow or deadly."""

import os
import signal
import time

from xpool.planning.blocks import numbered
from xpool.planning.sweeps import Sweep


def dask_setup(worker):
    run = Sweep.run

    def watched(self, number, *arguments):
        name = next(iter(self.outputs)).name
        step = next(iter(numbered(self.tiling.grid, self.tiling.block, number).values())).start
        if name == "deadly" and step == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        if name == "slow":
            time.sleep(0.1)
        run(self, number, *arguments)
        with open(os.environ["BLOCK_LOG"], "a") as log:  # noqa: PTH123
            print(name, step, os.getpid(), file=log)

    Sweep.run = watched
