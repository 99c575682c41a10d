"""For Dask workers: logs each block, and makes those of some variables slow or deadly."""

import os
import signal
import time

from xpool.results.chunked import Chunked


def dask_setup(worker):
    write = Chunked.write

    def watched(self, region, values):
        step = next(iter(region.values())).start
        if self.path.name == "deadly" and step == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        if self.path.name == "slow":
            time.sleep(0.1)
        write(self, region, values)
        with open(os.environ["BLOCK_LOG"], "a") as log:  # noqa: PTH123
            print(self.path.name, step, os.getpid(), file=log)

    Chunked.write = watched
