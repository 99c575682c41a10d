"""Builds the Dockerfile with buildah, and runs jobs through the image. It needs no Docker engine.

    python -m tests.deploy.try_image [--base IMAGE] [--keep FOLDER [--no-build]]

Run it as root. Containers are only chroots here, so they listen on this machine's loopback.
"""

import argparse
import json
import secrets
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil

import xpool
from tests.deploy.files import ROOT
from tests.harness import is_gone, until
from tests.samples import assert_same_bits, ocean

TOKEN = secrets.token_hex(16)
OPTIONS = {"window": 3, "stride": 2, "padding": 1}


class Buildah:
    def __init__(self, folder):
        self.folder = folder
        self.command = ["buildah", "--storage-driver=vfs", f"--root={folder}/images"]
        self.command.append(f"--runroot={folder}/run")

    def __call__(self, *arguments):
        return subprocess.check_output([*self.command, *arguments], text=True).strip()

    def make_base(self):
        """What debian:bookworm-slim is made of, without a registry."""
        root = self.folder / "base"
        if not root.exists():
            subprocess.run(["debootstrap", "--variant=minbase", "bookworm", root], check=True)
        for unused in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale"):
            shutil.rmtree(root / unused, ignore_errors=True)
        # A network that inspects TLS needs this machine's own authorities.
        if (own := Path("/usr/local/share/ca-certificates")).exists():
            shutil.copytree(own, root / own.relative_to("/"), dirs_exist_ok=True)
        container = self("from", "scratch")
        self("add", "--quiet", container, root, "/")
        self("commit", "--quiet", "--rm", container, "localhost/base")
        return "localhost/base"

    def build(self, base):
        flags = ["--isolation=chroot", "--format=docker", f"--build-arg=BASE_IMAGE={base}"]
        subprocess.run([*self.command, "build", *flags, "--tag=xpool", ROOT], check=True)


class Container:
    def __init__(self, buildah):
        self.buildah, self.name = buildah, buildah("from", "--pull=false", "localhost/xpool")
        self.config = json.loads(buildah("inspect", self.name))["Docker"]["config"]

    def _arguments(self, command, variables):
        flags = [f"--env={name}={value}" for name, value in variables.items()]
        return ["run", "--isolation=chroot", *flags, self.name, "--", *command]

    def output(self, *command, **variables):
        return self.buildah(*self._arguments(command, variables))

    @contextmanager
    def running(self, command, **variables):
        """It ends as under `docker stop`: by SIGTERM to the first process alone."""
        arguments = self._arguments([*self.config["Entrypoint"], *command], variables)
        with subprocess.Popen([*self.buildah.command, *arguments]) as outer:
            family = psutil.Process(outer.pid).children
            [first] = until(lambda: [one for one in family(True) if _name(one) == "tini"])
            try:
                yield
            finally:
                _stop(first, family(True))

    @contextmanager
    def serving(self, **variables):
        port, began = _free_port(), time.monotonic()
        variables |= {"XPOOL_TOKEN": TOKEN, "XPOOL_HOST": "127.0.0.1", "XPOOL_PORT": port}
        url = f"http://127.0.0.1:{port}"
        with self.running(self.config["Cmd"], **variables), xpool.Client(url, TOKEN) as client:
            until(lambda: _is_ready(url))
            print(f"Ready after {time.monotonic() - began:.1f} s")
            assert httpx.get(f"{url}/jobs").status_code == 401
            self.output(*self.config["Healthcheck"]["Test"][1:], XPOOL_PORT=port)
            yield client


def _name(process):
    with suppress(psutil.NoSuchProcess):
        return process.name()


def _stop(first, everyone):
    began = time.monotonic()
    try:
        first.send_signal(signal.SIGTERM)
        until(lambda: all(map(is_gone, everyone)), 30)
        print(f"Stopped after {time.monotonic() - began:.1f} s")
    finally:
        for process in everyone:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _is_ready(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/ready").is_success


def check_files(container):
    assert container.output("id", "-u") == "10001"
    search = "find / -xdev ! -type l -writable 2>/dev/null | cut -d/ -f2 | sort -u"
    writable = set(container.output("sh", "-c", search).split())
    assert not writable & {"opt", "usr", "etc"}, writable
    imports = container.output("sh", "-c", "python -v -c 'import xpool.server.running' 2>&1")
    assert "stale" not in imports and "could not create" not in imports
    size = container.output("sh", "-c", "du -sxB1 / 2>/dev/null | cut -f1")
    print(f"Unpacked, the image takes {int(size) / 1e6:.0f} MB")


def check_alone(container):
    source = ocean(times=4, rows=1024, columns=1024)
    with container.serving() as client:
        upload = client.upload(source)
        job = client.submit(source=upload, target="coarse.nc", **OPTIONS).wait(120)
        assert_same_bits(job.open().sst.load(), xpool.pool(source, **OPTIONS).sst)
        compiled = container.output("diff", "-rq", "/opt/xpool/kernels", "/tmp/kernels")
        assert not compiled, "the job did not find its kernels in the image"
        client.submit(source=upload, format="geotiff", **OPTIONS).wait(120)
    with container.serving() as client:
        assert client.job(job.id).open().sst.shape == (4, 512, 512)


def check_cluster(container):
    port, local = _free_port(), ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
    address = f"tcp://127.0.0.1:{port}"
    with (
        container.running(["dask", "scheduler", f"--port={port}", *local]),
        container.running(["dask", "worker", address, "--nthreads=1", *local]),
        container.serving(XPOOL_SCHEDULER=address) as client,
    ):
        job = client.submit(source=client.upload(ocean()), **OPTIONS).wait(120)
        assert_same_bits(job.open().sst.load(), xpool.pool(ocean(), **OPTIONS).sst)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--base", help="a base image; by default debootstrap makes one")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the images")
    parser.add_argument("--no-build", action="store_true", help="use the image that was kept")
    flags = parser.parse_args()
    with ExitStack() as stack:
        buildah = Buildah(Path(flags.keep or stack.enter_context(TemporaryDirectory())).resolve())
        if not flags.no_build:
            buildah.build(flags.base or buildah.make_base())
        container = Container(buildah)
        stack.callback(buildah, "rm", container.name)
        for check in (check_files, check_alone, check_cluster):
            check(container)
    print("The image works, alone and as API, scheduler and worker.")


if __name__ == "__main__":
    main()
