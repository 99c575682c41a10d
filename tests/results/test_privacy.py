"""Staging is private to the account, and a published result follows the umask."""

import os
from stat import S_IMODE

import pytest

from tests.harness import python
from tests.running import After, job, run_once
from tests.samples import ocean
from xpool.results.staging import staging_folder


@pytest.fixture
def source(tmp_path):
    usual = os.umask(0o027)
    ocean().to_netcdf(tmp_path / "in.nc")
    yield tmp_path / "in.nc"
    os.umask(usual)


@pytest.mark.parametrize("name", ["out.zarr", "out.nc", "out.tif"])
@pytest.mark.parametrize("workers_umask", [0o077, 0])
def test_modes_do_not_depend_on_the_workers_umask(source, tmp_path, name, workers_umask):
    target = tmp_path / "new" / name

    def start_blocks():
        assert S_IMODE(staging_folder(target).stat().st_mode) == 0o700
        os.umask(workers_umask)

    run_once(job(source, target), watcher := After(0, start_blocks))
    assert watcher.action is None
    made = [target.parent, target, *target.rglob("*")]
    assert {(one.is_dir(), S_IMODE(one.stat().st_mode)) for one in made} == {
        (True, 0o750),
        (False, 0o640),
    }


def test_an_older_staging_folder_becomes_private(source, tmp_path):
    (folder := staging_folder(tmp_path / "out.zarr")).mkdir()
    folder.chmod(0o2775)
    run_once(job(source, tmp_path / "out.zarr"))
    assert S_IMODE(folder.stat().st_mode) == 0o2700


AS_NOBODY = """
import os
from pathlib import Path
from xpool.execution import tasks
from xpool.results import locks, workspace

folder = Path(os.environ["FOLDER"])
os.setgid(65534), os.setuid(65534)
for attempt in (
    lambda: locks.locked(folder, "me", "out.zarr").__enter__(),
    lambda: tasks.Tasks(workspace.Workspace(folder / "work", "run"), "digest").run(0),
):
    try:
        attempt()
    except ValueError as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become a second account")
def test_another_account_is_told_why_it_cannot_get_in(source, tmp_path):
    run_once(job(source, tmp_path / "out.zarr"))
    tmp_path.chmod(0o777)
    variables = os.environ | {"FOLDER": staging_folder(tmp_path / "out.zarr").name}
    with python("-c", AS_NOBODY, cwd=tmp_path, env=variables, stdout=-1) as process:
        command, worker = process.stdout.read().splitlines()
    assert "Another account has an unfinished job" in command
    assert "under the same account" in worker
