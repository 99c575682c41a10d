"""A slow job, a Dask cluster of separate processes, and a network link that can fail."""

import socket
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress

import psutil

import xpool
from tests.harness import is_gone, python, until
from tests.samples import assert_same_bits, ocean

STEPS = 60
SLOW_SOURCE = ocean(times=STEPS).rename(sst="slow")
SLOW_JOB = {
    "source": "slow.zarr",
    "window": 3,
    "stride": 2,
    "engine": "numpy",
    "chunks": {"time": 1},
}
SMALL_JOB = {"source": "sst.nc", "window": 2, "engine": "numpy"}
_LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0")


def assert_undisturbed(result):
    assert_same_bits(result.slow, xpool.pool(SLOW_SOURCE, window=3, stride=2, engine="numpy").slow)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def scheduler(port, *flags):
    arguments = ("scheduler", *_LOOPBACK, "--port", port, *flags)
    return python("-m", "dask", *arguments, stderr=subprocess.DEVNULL)


def worker(port, *flags, **popen):
    arguments = ("worker", f"tcp://127.0.0.1:{port}", *_LOOPBACK, "--no-nanny", "--nthreads", 1)
    return python("-m", "dask", *arguments, *flags, stderr=subprocess.DEVNULL, **popen)


def kill(process):
    """With SIGKILL. What it started must then end by itself."""
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    until(lambda: all(map(is_gone, children)))


class Relay:
    """Passes connections on to a port on loopback while it is up, and else drops them."""

    def __init__(self, listener, port):
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.is_up = True
        self._listener, self._port = listener, port

    def serve(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self._port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, destination):
        with suppress(OSError):
            while (data := source.recv(65536)) and self.is_up:
                destination.sendall(data)
        for end in (source, destination):
            with suppress(OSError):
                if not self.is_up:
                    # A reset. After a clean end, SeaweedFS would store half a PUT, unlike S3.
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                end.shutdown(socket.SHUT_RDWR if self.is_up else socket.SHUT_RD)
        source.close()


@contextmanager
def relay(endpoint):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        link = Relay(listener, int(endpoint.rpartition(":")[2]))
        threading.Thread(target=link.serve, daemon=True).start()
        yield link
        listener.shutdown(socket.SHUT_RDWR)
