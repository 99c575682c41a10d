"""Runs compose.yaml's services as hosts on a network, and breaks it while jobs run.

    python -m tests.deploy.try_network

Run it as root on Linux, after .ci/check-deploy. Each container is a network namespace with no
way out, running this checkout's code with the command, variables and volumes that Compose gives it.
"""

import ctypes
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

import xpool
from tests.deploy.files import DEPLOY, VARIABLES, compose, environment_of, instruction
from tests.harness import until
from tests.samples import assert_same_bits, ocean

CLONE_NEWNET = 0x40000000
SUBNET = "10.88.0"
SOURCE = ocean(times=1000, rows=60, columns=120)
OPTIONS = {"window": 3, "stride": 2, "padding": 1}


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


@contextmanager
def namespace(name):
    name = f"xpool-{os.getpid()}-{name}"
    ip(f"netns add {name}")
    try:
        ip(f"-n {name} link set lo up")
        yield name
    finally:
        ip(f"netns delete {name}")


@contextmanager
def on_a_new_bridge():
    """Moves this process into a namespace, for good, where it is the bridge's first host."""
    with namespace("hub") as name, Path("/run/netns", name).open() as handle:
        if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "setns failed")
        ip("link add hub type bridge")
        ip(f"address add {SUBNET}.1/24 dev hub")
        ip("link set hub up")
        yield


class Container:
    def __init__(self, name, service, address, folder):
        self.name, self.service, self.address, self.folder = name, service, address, folder
        self.starts = 0

    @contextmanager
    def running(self):
        with namespace(self.name) as self.namespace:
            ip(f"link add {self.name} type veth peer name eth0 netns {self.namespace}")
            ip(f"link set {self.name} master hub up")
            ip(f"-n {self.namespace} address add {self.address}/24 dev eth0")
            ip(f"-n {self.namespace} link set eth0 up")
            self._start()
            try:
                yield self
            finally:
                self.kill()

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def apply_restart_policy(self):
        if self.process.poll() is not None and self.service["restart"] == "unless-stopped":
            self.kill()
            self._start()

    def is_healthy(self):
        default = re.findall(r'"(.*?)"', instruction("HEALTHCHECK"))
        test = self.service.get("healthcheck", {}).get("test", ["CMD", *default])
        return self._run(test[1:]).wait() == 0

    def _start(self):
        self.process = self._run(self.service["command"])
        self.starts += 1

    def _run(self, command):
        # The volumes that it does not mount are hidden from it.
        steps = [f"mount --bind {self.folder}/hosts /etc/hosts"]
        steps += [f"mount -t tmpfs none {path}" for path in self._foreign_volumes()]
        script = " && ".join([*steps, f"exec {shlex.join(command)}"])
        with (self.folder / f"{self.name}.log").open("a") as log:
            return subprocess.Popen(
                ["ip", "netns", "exec", self.namespace, "sh", "-c", script],
                env=self._environment(),
                cwd=self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _volumes(self):
        named = (one for one in self.service["volumes"] if "source" in one)
        return {one["target"]: self.folder / "volumes" / one["source"] for one in named}

    def _foreign_volumes(self):
        return set((self.folder / "volumes").iterdir()) - set(self._volumes().values())

    def _environment(self):
        paths = {"/tmp": self.folder / self.name, **self._volumes()}
        paths["/tmp/kernels"] = self.folder / "kernels"
        given = environment_of(self.service).items()
        search = [Path(sys.executable).parent, DEPLOY / "image", os.environ["PATH"]]
        paths |= {f"/tls/{path.name}": path for path in paths["/tls"].iterdir()}
        return {name: str(paths.get(value, value)) for name, value in given} | {
            "PATH": os.pathsep.join(map(str, search)),
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "TMPDIR": str(self.folder),
        }


class Deployment:
    def __init__(self, folder, stack):
        services = compose()
        names = {"api": "api", "scheduler": "scheduler", "worker1": "worker", "worker2": "worker"}
        self.hosts = {
            name: Container(name, services[role], f"{SUBNET}.{number}", folder)
            for number, (name, role) in enumerate(names.items(), start=2)
        }
        lines = (f"{host.address} {name}\n" for name, host in self.hosts.items())
        (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))
        for volume in ("data", "store", "state", "tls"):
            (folder / "volumes" / volume).mkdir(parents=True)
        make_keys = [sys.executable, *services["keys"]["command"][1:-1], folder / "volumes/tls"]
        subprocess.run(make_keys, check=True)
        for host in self.hosts.values():
            stack.enter_context(host.running())
        self.url = f"http://{self.hosts['api'].address}:{services['api']['ports'][0]['target']}"
        self.client = stack.enter_context(xpool.Client(self.url, VARIABLES["XPOOL_TOKEN"]))

    def until(self, condition):
        def supervised():
            for host in self.hosts.values():
                host.apply_restart_policy()
            return condition()

        until(supervised, 240)

    def workers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/ready").json().get("workers")

    def run_through(self, fault, what):
        self.until(lambda: self.workers() == 2)
        job = self.client.submit(source="sst.zarr", chunks={"time": 1}, **OPTIONS)
        self.until(lambda: job.progress >= 20)
        fault()
        progress, began = job.progress, time.monotonic()
        assert job.status == "running", "the job ended before the fault"
        self.until(lambda: job.status not in ("accepted", "running"))
        seconds = time.monotonic() - began
        assert_same_bits(job.wait().open().sst.load(), xpool.pool(SOURCE, **OPTIONS).sst)
        print(f"{what} at {progress}%: finished {seconds:.0f} s later, bit-identical")


def try_faults(folder, stack):
    deployment = Deployment(folder, stack)
    SOURCE.chunk(time=1).to_zarr(folder / "volumes/data/sst.zarr", consolidated=False)
    hosts = deployment.hosts
    deployment.until(lambda: all(host.is_healthy() for host in hosts.values()))
    headers = {"Authorization": f"Bearer {VARIABLES['XPOOL_TOKEN']}"}
    deployment.until(lambda: deployment.workers() == 2)
    assert "bokeh" in httpx.get(f"{deployment.url}/dashboard/status", headers=headers).text

    # Off the bridge its packets vanish, while it can still write to the volumes.
    deployment.run_through(lambda: ip("link set worker2 nomaster"), "A worker cut off")
    assert deployment.workers() == 1
    ip("link set worker2 master hub")
    deployment.run_through(hosts["scheduler"].kill, "The scheduler killed")
    assert (hosts["api"].starts, hosts["scheduler"].starts) == (1, 2)


def main():
    # As an exception, so that the processes and the namespaces are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with TemporaryDirectory() as folder, on_a_new_bridge(), ExitStack() as stack:
        try:
            try_faults(Path(folder), stack)
        except Exception:
            for log in Path(folder).glob("*.log"):
                print(f"--- {log.name}\n{log.read_text()[-4000:]}", file=sys.stderr)
            raise


if __name__ == "__main__":
    main()
