"""Several users on one service: what each sees, may change, and may take."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import xarray as xr

import xpool
from tests.fixtures import write_samples
from tests.harness import LONG_JOB, refusal, until
from tests.samples import assert_same_bits, ocean
from tests.server.guarded import JOB
from tests.server.team import TOKEN, new_user, serving_users
from xpool.server.users import remove_user

pytestmark = pytest.mark.slow


# A new route goes into one of these, or names a job or an upload in its path.
OPEN = {"GET /health", "GET /ready", "GET /login", "POST /login"}
ADMINISTRATORS = {"GET /metrics"}
TAKE_NAMES = {"POST /jobs", "POST /plans", "POST /processes/{process_id}/execution"}
TAKE_NAMES |= {"GET /datasets", "GET /folders"}
SHOW_NOTHING_OF_OTHERS = {"GET /", "GET /conformance", "GET /processes", "GET /me", "GET /jobs"}
SHOW_NOTHING_OF_OTHERS |= {"GET /processes/{process_id}", "GET /uploads"}
SHOW_NOTHING_OF_OTHERS |= {"POST /uploads", "POST /logout"}


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    data = write_samples(folder / "data")
    write_samples(data / "archive")
    (data / "archive/open").mkdir()
    flags = ("--data", ".", "--read-only", "archive", "--data", "archive/open", "--max-jobs", 2)
    flags += ("--max-user-queue", 4, "--max-user-bytes", "20MB", "--log-format", "json")
    with (folder / "log").open("w") as log, serving_users(data, *flags, stderr=log) as service:
        service.log = folder / "log"
        yield service


@pytest.fixture(scope="module")
def ann(admin):
    return new_user(admin, "ann")


@pytest.fixture(scope="module")
def bob(admin):
    return new_user(admin, "bob@example.org")


@pytest.fixture(autouse=True)
def no_job_is_left(admin):
    yield
    for job in admin.http.get("/jobs?status=accepted,running").json()["jobs"]:
        admin.http.delete(f"/jobs/{job['jobID']}")


def upload(user, content=None):
    content = content or (user.data / "sst.nc").read_bytes()
    return user.http.post("/uploads", content=content).raise_for_status().json()["source"]


def listed(user, **filters):
    return [one["jobID"] for one in user.http.get("/jobs", params=filters).json()["jobs"]]


def test_every_route_as_another_user_and_as_nobody(admin, ann, bob):
    source = upload(ann)
    job, upload_id = ann.run(**JOB | {"source": source}), source.removeprefix("upload:")
    theirs = {"job_id": job, "upload_id": upload_id}
    unknown = {"job_id": "0" * 32, "upload_id": f"{upload_id[:9]}{'0' * 32}"}

    def ask(client, route, ids, name=None):
        method, path = route.split()
        path = path.format(**ids, process_id="pool", path="result.zarr/zarr.json")
        name = name and name.format(**ids)
        query = name and {"/datasets": {"source": name}, "/folders": {"path": name}}.get(path)
        answer = client.request(method, path, params=query, json={"inputs": JOB | {"source": name}})
        return answer.status_code, re.sub("|".join(ids.values()), "ID", answer.text)

    paths = admin.http.get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    by_id = {one for one in routes if "{job_id}" in one or "{upload_id}" in one}
    assert routes == OPEN | ADMINISTRATORS | TAKE_NAMES | SHOW_NOTHING_OF_OTHERS | by_id
    with httpx.Client(base_url=admin.url, trust_env=False) as nobody:
        assert {one for one in routes if ask(nobody, one, theirs)[0] != 401} == OPEN
    for route in (*ADMINISTRATORS, "GET /dashboard/", "GET /dashboard/status"):
        assert ask(bob.http, route, theirs)[0] == 403
        assert ask(admin.http, route, theirs)[0] < 400
    for route in SHOW_NOTHING_OF_OTHERS:
        status, text = ask(bob.http, route, theirs)
        assert (status < 300, '"ann"' in text) == (True, False), route
    for route in TAKE_NAMES:
        for name in ("job:{job_id}", "upload:{upload_id}"):
            answer = ask(bob.http, route, theirs, name)
            assert (answer[0], answer) == (422, ask(bob.http, route, unknown, name)), route
            assert route == "GET /folders" or ask(ann.http, route, theirs, name)[0] < 300
    for route in by_id:
        answer = ask(bob.http, route, theirs)
        assert (answer[0], answer) == (404, ask(bob.http, route, unknown)), route
    assert ann.job(job)["status"] == "successful"
    for route in sorted(by_id, reverse=True):
        assert ask(ann.http, route, theirs)[0] in (200, 204, 409), route


def test_no_input_can_name_what_is_anothers(ann, bob):
    waiting = f"job:{bob.submit(**LONG_JOB)}"
    for name in (upload(ann), f"job:{ann.run(**JOB)}", f"job:{ann.submit(**LONG_JOB)}"):
        for inputs in (
            {"source": ["sst.nc", name]},
            {"source": [waiting, name]},
            {"source": name, "target": "{stem}-small.nc"},
            {"process": "backward", "grad": name},
            {"mask": {"source": name, "variable": "sst>0"}},
            {"then": {"window": 2, "weights": {"source": name, "variable": "sst"}}},
            {"window": None, "like": name},
        ):
            assert "There is no" in refusal(bob.post(**JOB | inputs), 422), inputs


def test_lists_cursors_and_keys_are_each_users_own(admin, ann, bob):
    inputs = JOB | {"name": "nightly", "headers": {"Idempotency-Key": "same"}}
    bobs, anns = bob.run(**inputs), ann.run(**inputs)
    assert [one.submit(**inputs) for one in (bob, ann)] == [bobs, anns]
    found = [listed(one, name="nightly") for one in (bob, ann, admin)]
    assert found == [[bobs], [anns], [anns, bobs]]
    assert listed(admin, name="nightly", owner="ann") == [anns]
    assert listed(bob, owner="ann") == listed(bob, before=anns) == []
    assert admin.job(anns)["owner"] == "ann"
    source = upload(ann)
    kept = [one.http.get("/uploads").json()["uploads"] for one in (ann, admin, bob)]
    owners = [[one["owner"] for one in some if one["source"] == source] for some in kept]
    assert owners == [["ann"], ["ann"], []]


def test_a_refusal_names_no_job_of_another(admin, ann, bob):
    result = ann.run(source="long.zarr", window=1, engine="numpy")
    job = admin.submit(**LONG_JOB | {"source": f"job:{result}", "target": "busy.zarr"})
    for answer in (ann.http.delete(f"/jobs/{result}"), bob.post(**JOB, target="busy.zarr")):
        assert "Another user's job" in refusal(answer, 409)
        assert job not in answer.text


def test_nobody_changes_anothers_target(admin, ann, bob):
    ann.run(**JOB, target="anns/a.zarr")
    ann.run(**JOB, target="anns/{stem}.nc")
    ann.run(**JOB, target="anns/b.tif")
    (admin.data / "link").symlink_to("anns")
    targets = ["anns/a.zarr", "link/a.zarr", "anns/a.zarr/inner.zarr", "anns", "anns/sst.nc"]
    targets += ["anns/{stem}.nc", "anns/{name}", "anns/a.zarr/{stem}.zarr", "anns/b.tif.aux.xml"]
    for user in (bob, admin):
        for target in targets:
            answer = user.post(**JOB, target=target, overwrite=True)
            assert "another user's" in refusal(answer, 409), target
    assert "another user's" in refusal(bob.post(**JOB, target="anns/a.zarr", append="time"), 409)
    bob.run(**JOB, target="anns/{stem}.nc", skip_existing=True)
    bob.run(**JOB, target="anns/a.zarr0.nc")
    ann.run(**JOB, target="anns/sst.nc", overwrite=True)
    (admin.data / "anns/sst.nc").unlink()
    bob.run(**JOB, target="anns/sst.nc")
    refusal(ann.post(**JOB, target="anns/sst.nc", overwrite=True), 409)


def test_a_read_only_root_gives_sources_and_takes_no_target(admin, ann):
    (admin.data / "way").symlink_to("archive")
    for target in ("archive/new.nc", "way/new.nc", "archive/{stem}-2.nc", "{parent}/new.nc"):
        for user in (ann, admin):
            answer = user.post(**JOB | {"source": "archive/sst.nc"}, target=target)
            assert "read-only" in refusal(answer, 403)
    refusal(ann.post(**JOB, target="archive/sst.zarr", append="time"), 403)
    ann.run(**JOB | {"source": "archive/sst.nc"}, target="archive/open/new.nc")
    pooled = xpool.pool(ocean(), window=JOB["window"], engine="numpy").sst
    assert_same_bits(xr.load_dataset(admin.data / "archive/open/new.nc").sst, pooled)


def test_the_users_file_is_no_data(admin, ann):
    assert "users" not in [one["name"] for one in ann.http.get("/folders?path=.").json()["entries"]]
    refusal(ann.http.get("/datasets?source=users"), 403)
    refusal(ann.post(**JOB, target="users", format="netcdf", overwrite=True), 403)


def test_a_small_job_passes_long_ones_and_one_users_queue_is_limited(ann, bob):
    long = [ann.submit(**LONG_JOB) for _ in range(5)]
    ann.wait_for_blocks(long[1])
    bob.wait_for_blocks(bob.submit(**LONG_JOB))
    bob.run(**JOB), ann.run(**JOB)
    assert [ann.job(one)["status"] for one in long] == ["running"] * 2 + ["accepted"] * 3
    assert "when a running job ends" in ann.job(long[-1])["message"]
    ann.submit(**LONG_JOB)
    assert "--max-user-queue" in refusal(ann.post(**LONG_JOB), 429)
    bob.submit(**LONG_JOB)


def test_users_get_equal_shares_however_many_jobs_they_run(ann, bob):
    def blocks():
        return [int(user.job(job)["message"].split()[0]) for user, job in jobs]

    jobs = [(user, user.submit(**LONG_JOB)) for user in (ann, ann, bob)]
    for user, job in jobs:
        user.wait_for_blocks(job)
    before = blocks()
    until(lambda: sum(blocks()) > sum(before) + 400)
    first, second, bobs = (now - then for now, then in zip(blocks(), before, strict=True))
    assert 0.75 < (first + second) / bobs < 1.35
    assert 0.75 < first / second < 1.35


def test_kept_bytes_are_limited_until_some_are_removed(admin):
    def kept():
        return user.http.get("/me").json()["kept_bytes"]

    user = new_user(admin, "cy")
    job = user.run(**JOB, format="netcdf")
    size = len(user.http.get(user.href(job)).content)
    assert kept() == size
    filler = upload(user, bytes(20_000_000 - size - 100))
    for content in (bytes(101), iter([bytes(60)] * 2)):
        assert "--max-user-bytes" in refusal(user.http.post("/uploads", content=content), 413)
    assert "give the job a target" in refusal(user.post(**JOB), 413)
    first = user.submit(**JOB | {"source": "long.zarr", "chunks": {"time": 9}}, target="cy.zarr")
    chained = user.post(**JOB | {"source": f"job:{first}"})
    assert "--max-user-bytes" in user.wait(chained.json()["jobID"])["message"]
    user.http.delete(f"/uploads/{filler}"), user.http.delete(f"/jobs/{job}")
    assert kept() == 0
    user.run(**JOB)


def test_a_removed_user_loses_every_way_in_and_a_new_token_brings_none_back(admin):
    def statuses():
        return {admin.http.get(href, headers=one).status_code for one in ways}

    def last_event(headers):
        return admin.http.get(f"/jobs/{long}/events", headers=headers).text.split("data:")[-1]

    user = new_user(admin, "dee")
    job, long = user.run(**JOB, format="netcdf"), user.submit(**LONG_JOB)
    href, read = user.href(job), user.http.get(f"/jobs/{job}/read-token").json()["token"]
    cookie = user.http.post("/login", json={"token": user.token}).headers["set-cookie"]
    ways = [{"Authorization": f"Bearer {one}"} for one in (read, user.token)]
    ways.append({"Authorization": "", "Cookie": cookie.split(";")[0]})
    assert statuses() == {200}
    with ThreadPoolExecutor() as threads:
        streams = threads.map(last_event, ways[1:])
        user.wait_for_blocks(long)
        remove_user(admin.data / "users", "dee")
        assert [json.loads(one)["status"] for one in streams] == ["running"] * 2
    assert statuses() == {401}
    assert new_user(admin, "dee").job(job)["status"] == "successful"
    assert statuses() == {401}


def test_a_broken_file_lets_in_only_the_administrator(admin, ann):
    file = admin.data / "users"
    whole, stamp = file.read_bytes(), file.stat()
    file.write_bytes(whole + ann.token.encode())
    until(lambda: not ann.http.get("/me").is_success)
    assert "users file" in refusal(ann.http.get("/jobs"), 503)
    assert admin.http.get("/me").json()["administrator"]
    file.write_bytes(whole)
    os.utime(file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    until(lambda: ann.http.get("/me").is_success)
    assert "Mend or remove that line" in admin.log.read_text()


def test_logs_name_users_and_no_token(admin, ann):
    job = ann.submit(**LONG_JOB)
    admin.http.post(f"/jobs/{job}/cancel")
    text = admin.log.read_text()
    entries = [json.loads(line) for line in text.splitlines() if job in line]
    assert {("Accepted", "ann"), ("Cancelled", "admin")} <= {
        (one["message"], one["user"]) for one in entries
    }
    assert ann.token not in text and TOKEN not in text
