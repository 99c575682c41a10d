"""For Dask workers: a block of the variable `held` lasts until the folder HELD_BLOCKS goes."""

import os
import time
from pathlib import Path

from xpool.planning.sweeps import Sweep


def dask_setup(worker):
    run = Sweep.run

    def held(self, *arguments):
        folder = Path(os.environ["HELD_BLOCKS"])
        if next(iter(self.outputs)).name == "held" and folder.exists():
            (marker := folder / str(os.getpid())).touch()
            while marker.exists():
                time.sleep(0.05)
        run(self, *arguments)

    Sweep.run = held
