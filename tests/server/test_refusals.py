"""Bad requests are refused before any work, with the cause."""

import pytest

from tests.harness import refusal
from tests.samples import ocean

JOB = {"source": "sst.nc", "window": 2}


@pytest.mark.parametrize("route", ["/jobs", "/plans"])
@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"source": "absent.nc"}, 422, "no file 'absent.nc'"),
        ({"source": "."}, 422, "folder"),
        ({"source": "x" * 5000}, 422, "too long"),
        ({"source": "a\0b"}, 422, "source cannot be"),
        ({"source": "upload:../../sst.nc"}, 422, "no upload"),
        ({"source": "job:none"}, 422, "no job"),
        ({"source": "http://127.0.0.1:1/sst.zarr"}, 403, "outside the data roots"),
        ({"source": "ftp://127.0.0.1:1/sst.zarr"}, 422, "URL"),
        ({"variables": ["salt"]}, 422, "'sst'"),
        ({"dims": ["y", "x"]}, 422, "'lat', 'lon'"),
        ({"chunks": {"depth": 1}}, 422, "'depth'"),
        ({"window": 21}, 422, "No window fits along 'lat'"),
        ({"window": 0}, 422, "window cannot be 0"),
        ({"window": True}, 422, "window cannot be True"),
        ({"window": []}, 422, "a list with one for each"),
        ({"window": 10**30}, 422, "--max-window"),
        ({"reduction": "avg"}, 422, "mean, sum"),
        ({"padding_mode": "zero"}, 422, "clipped, constant"),
        ({"dtype": "text"}, 422, "dtype must be"),
        ({"kernel_size": 2}, 422, "Unknown name 'kernel_size'"),
        ({"grad": "sst.nc"}, 422, "Only a backward job"),
        ({"process": "backward", "grad": None}, 422, "grad is required"),
        ({"process": "backward", "grad": "sst.zarr"}, 422, "grad has shape"),
        ({"process": "unpool"}, 422, "process cannot be"),
        ({"target": "~/out.nc"}, 403, "outside the data roots"),
        ({"target": "out.nc", "format": "zarr"}, 422, "means netcdf"),
        ({"overwrite": True, "target": "sst.nc"}, 422, "would change the input"),
        ({"source": "sst.zarr", "target": "sst.zarr/in.zarr"}, 422, "would change the input"),
        ({"target": "sst.zarr"}, 409, "never replaced"),
        ({"source": "../outside.nc"}, 403, "outside the data roots"),
        ({"source": "../*.nc"}, 403, "outside the data roots"),
        ({"target": "../out.zarr"}, 403, "outside the data roots"),
        ({"weights": {"source": "../outside.nc"}}, 403, "outside the data roots"),
        ({"process": "backward", "grad": "../outside.nc"}, 403, "outside the data roots"),
        ({"source": ".xpool/jobs.sqlite"}, 403, "service's own"),
        ({"target": ".xpool/out.zarr"}, 403, "service's own"),
        ({"overwrite": True, "target": "."}, 403, "holds other data"),
        ({"dilation": 100}, 422, "No window fits"),
        ({"dilation": 10**5}, 422, "--max-window"),
        ({"stride": {"time": 2}}, 422, "the pooled dimensions are"),
        ({"window": "1Z"}, 422, "a period such as"),
        ({"closed": "right"}, 422, "no effect"),
        ({"min_count": 5}, 422, "cannot be met"),
        ({"padding_value": 5}, 422, "no effect"),
        ({"footprint": "disc"}, 422, "odd sides"),
        ({"classes": [1]}, 422, "no effect"),
        ({"reduction": ["min", "min"]}, 422, "twice"),
        ({"reduction": "max", "weights": "area"}, 422, "takes no weights"),
        ({"weights": {"source": "sst.nc", "variable": "salt"}}, 422, "no variable 'salt'"),
        ({"mask": "sst<x"}, 422, "comparison"),
        ({"mask": {"source": "absent.nc"}}, 422, "no file"),
        ({"select": {"time": "1999"}}, 422, "is empty"),
        ({"bbox": [0, 50, 10, 40]}, 422, "west, south"),
        ({"group": "deep"}, 422, "no group"),
        ({"window": None, "resolution": 1e-9}, 422, "is taken in"),
        ({"window": None, "like": "absent.nc"}, 422, "no file"),
        ({"format": "netcdf", "codec": "lz4"}, 422, "no codec"),
        ({"dtype": "complex64", "format": "netcdf"}, 422, "cannot hold"),
        ({"target": "grown.zarr", "append": "lat"}, 422, "cannot grow"),
        ({"target": "{stem}-2.nc", "mask": {"source": "../outside.nc"}}, 403, "outside the data"),
        ({"keep_going": True}, 422, "for each file"),
    ],
)
def test_bad_inputs(service, route, change, status, cause):
    before = service.http.get("/jobs").json()["jobs"]
    assert cause in refusal(response := service.post(route, **JOB | change), status)
    # The input that is at fault is the last that was changed.
    assert [*response.json()["errors"]] == [[*change][-1]]
    assert len(service.http.get("/jobs").json()["jobs"]) == len(before)


@pytest.mark.parametrize(
    ("then", "name"),
    [
        ({"window": 11}, "then.window"),
        ({"window": 10**6}, "then.window"),
        ({"like": "absent.nc"}, "then.like"),
        ({"window": 1, "then": {"window": 2, "weights": {"source": "x"}}}, "then.then.weights"),
    ],
)
def test_a_later_step_is_named_with_its_input(service, then, name):
    errors = service.post("/plans", **JOB, then=then).json()["errors"]
    assert errors[name].startswith(f"In step {name.count('then') + 1}: ")


def test_links_lead_only_into_roots(service):
    outside, second = service.data.parent / "outside.nc", service.data.parent / "second/in.nc"
    for path in (outside, second):
        ocean().to_netcdf(path)
        (service.data / f"link-{path.name}").symlink_to(path)
    for source in (str(outside), "link-outside.nc", "link-o*.nc"):
        refusal(service.post(**JOB | {"source": source}), 403)
    for source in (str(second), "link-in.nc"):
        assert service.post("/plans", **JOB | {"source": source}).status_code == 200


def test_result_route_stays_in_the_result(service):
    href = service.href(service.run(**JOB, target="served.zarr"))
    (service.data / "served.zarr/link").symlink_to(service.data / "sst.nc")
    for key in ("%2e%2e/sst.nc", "link", f"/{service.data}/sst.nc", "a%00b"):
        refusal(service.http.get(f"{href}/{key}"), 404)


@pytest.mark.parametrize(
    ("body", "content_type", "cause"),
    [
        (b'{"inputs": {"source": "sst.nc",}}', "application/json", "not valid JSON"),
        (b'{"inputs": {"source": "sst.nc"}}', "application/json", "window is required"),
        (b'{"source": "sst.nc", "window": 2}', "application/json", "inputs is required"),
        (b"[]", "application/json", "JSON object"),
        (b"", "application/json", "JSON object"),
        (b'{"inputs": {}}', "application/x-www-form-urlencoded", "Content-Type"),
        (rb'{"inputs": {"source": "\ud800", "window": 2}}', "application/json", "source"),
        (rb'{"inputs": {"\ud800": 1}}', "application/json", "inputs"),
    ],
)
def test_bad_bodies(service, body, content_type, cause):
    response = service.http.post("/jobs", content=body, headers={"Content-Type": content_type})
    assert cause in refusal(response, 422)


def test_other_routes(service):
    assert "no job 'none'" in refusal(service.http.get("/jobs/none"), 404)
    assert "status" in refusal(service.http.get("/jobs?status=done"), 422)
    assert "not allowed" in refusal(service.http.get("/datasets?source=a%00"), 422)
    assert "empty" in refusal(service.http.post("/uploads"), 422)
    assert "--data-binary" in refusal(service.http.post("/uploads", files={"file": b"x"}), 415)
    assert not list((service.data / ".xpool").glob("store/uploads/.*"))


@pytest.mark.parametrize(("path", "status"), [("/job", 404), ("/plans", 405)])
def test_a_mistyped_route_is_named(service, path, status):
    assert f"no route GET {path}." in refusal(service.http.get(path), status)


def test_a_wrong_method_is_told_the_right_ones(service):
    assert service.http.put("/jobs/any").headers["allow"] == "GET, DELETE"
