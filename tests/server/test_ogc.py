"""OGC API - Processes, with OWSLib and by hand."""

from datetime import datetime, timedelta

import jsonschema_rs
import pytest
from owslib.ogcapi.processes import Processes

import xpool
from tests.harness import LONG_JOB, refusal
from tests.samples import assert_same_bits, ocean
from tests.server.guarded import BEARER, JOB
from xpool.schema.request import options_of

EXCEPTIONS = "http://www.opengis.net/def/exceptions/ogcapi-processes-1/1.0"


def execute(service, inputs, process="pool", **more):
    return service.http.post(f"/processes/{process}/execution", json={"inputs": inputs, **more})


def test_owslib_lists_describes_and_executes(service, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    client = Processes(service.url)
    assert any(one.endswith("/conf/core") for one in client.conformance()["conformsTo"])
    assert [one["id"] for one in client.processes()] == ["pool", "backward", "pyramid"]
    assert client.process("pool")["inputs"]["source"]["minOccurs"] == 1
    for async_ in (False, True):
        job = client.execute("pool", JOB, async_=async_)["jobID"]
        assert client.response_headers["Location"] == f"/jobs/{job}"
        assert ("Preference-Applied" in client.response_headers) == async_
        assert service.wait(job)["status"] == "successful"
    assert_same_bits(service.open(job).sst, xpool.pool(ocean(), window=2, engine="numpy").sst)


@pytest.mark.slow
def test_owslib_with_a_token_behind_a_proxy(guarded, monkeypatch):
    # OWSLib keeps the headers that it is given for all its later clients.
    monkeypatch.setattr("owslib.ogcapi.REQUEST_HEADERS", {"Accept": "application/json"})
    job = Processes(guarded.url, headers=BEARER).execute("pool", JOB)
    assert guarded.wait(job["jobID"])["status"] == "successful"


@pytest.mark.parametrize("process", ["pool", "backward", "pyramid"])
def test_descriptions_follow_the_request_model(service, process):
    response = service.http.get(f"/processes/{process}")
    assert list(response.json()["inputs"]) == list(options_of(process))
    for newer in ('"$ref"', '"const"', '"prefixItems"', '"null"'):
        assert newer not in response.text


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("window", [3, [1, 2, 3], "MS", {"time": "1D", "z": "all"}], [0, [], "3", None]),
        ("bbox", [[-25, 34, 45.5, 72]], [[1, 2, 3], "1,2,3,4"]),
        ("then", [{"window": 2, "then": {"window": 2}}], [{}, {"window": 2, "bbox": []}]),
        ("padding", [1, [[0, 1], 2], "same"], [-1, [[0], 1], "full"]),
        ("weights", ["area", {"source": "w.nc"}], [1, {"variable": "w"}]),
        ("format", ["netcdf"], ["ome-zarr"]),
    ],
)
def test_an_inputs_schema_tells_good_from_bad(service, name, good, bad):
    schema = service.http.get("/processes/pool").json()["inputs"][name]["schema"]
    is_valid = jsonschema_rs.Draft4Validator(schema).is_valid
    assert [one for one in good + bad if is_valid(one)] == good


def test_values_may_be_qualified_and_data_linked(service):
    earlier = service.run(**JOB)
    inputs = JOB | {
        "source": [{"href": "sst.nc", "type": "application/x-netcdf"}],
        "grad": {"href": service.href(earlier)},
        "reduction": {"value": {"sst": "sum"}, "mediaType": "application/json"},
    }
    kinds = service.http.get("/processes/backward").json()["outputs"]["result"]["schema"]["oneOf"]
    outputs = {"result": {"format": {"mediaType": kinds[1]["contentMediaType"]}}}
    job = execute(service, inputs, "backward", outputs=outputs).raise_for_status().json()
    assert job["inputs"] == JOB | {
        "source": ["sst.nc"],
        "grad": f"job:{earlier}",
        "reduction": {"sst": "sum"},
        "format": "netcdf",
    }


def test_a_series_of_links_and_every_output_are_described(service):
    description = service.http.get("/processes/backward").json()
    series = {name: one for name, one in description["inputs"].items() if one["maxOccurs"] != 1}
    assert {name: one["schema"]["type"] for name, one in series.items()} == dict.fromkeys(
        ("source", "grad", "like"), "string"
    )
    outputs = {name: {} for name in description["outputs"]}
    job = execute(service, JOB | {"target": "described.nc"}, outputs=outputs, response="document")
    service.wait(job.json()["jobID"])
    assert service.http.get(f"{job.headers['location']}/results").json().keys() == outputs.keys()


def test_raw_results_are_a_link(service):
    job = service.wait(execute(service, JOB).json()["jobID"])["jobID"]
    raw = service.http.get(f"/jobs/{job}/results")
    document = service.http.get(f"/jobs/{job}/results?response=document").json()
    assert raw.status_code == 204
    assert [link["url"] for link in raw.links.values()] == [document["result"]["href"]]


@pytest.mark.parametrize(
    ("change", "more", "status", "cause"),
    [
        ({"window": 0}, {}, 422, "window cannot be 0"),
        ({"kernel": 2}, {}, 422, "Unknown name 'kernel'"),
        ({"source": {"href": "../outside.nc"}}, {}, 403, "outside the data roots"),
        ({"source": {"href": "http://127.0.0.1:1/sst.nc"}}, {}, 403, "outside the data roots"),
        ({}, {"outputs": {"other": {}}}, 422, "'result'"),
        ({}, {"outputs": {"result": {"transmissionMode": "value"}}}, 422, "'reference'"),
        ({}, {"outputs": {"result": {"format": {"mediaType": "image/png"}}}}, 422, "netcdf"),
        ({}, {"subscriber": {}}, 422, "subscriber: Give an object with inProgressUri"),
        ({}, {"subscriber": {"successUrl": "/"}}, 422, "successUri or failedUri"),
    ],
)
def test_bad_executions(service, change, more, status, cause):
    assert cause in refusal(execute(service, JOB | change, **more), status)


def test_exceptions_have_their_types_and_a_job_is_dismissed(service):
    job = execute(service, LONG_JOB).json()["jobID"]
    answers = [
        (service.http.get(f"/jobs/{job}/results"), "result-not-ready"),
        (service.http.get("/processes/unpool"), "no-such-process"),
        (execute(service, JOB, "unpool"), "no-such-process"),
        (service.http.get("/jobs/none"), "no-such-job"),
        (service.http.get("/jobs/none/results"), "no-such-job"),
        (service.http.delete("/jobs/none"), "no-such-job"),
    ]
    assert service.http.delete(f"/jobs/{job}").json()["status"] == "dismissed"
    for answer, name in answers:
        refusal(answer, 404)
        assert answer.json()["type"] == f"{EXCEPTIONS}/{name}"


def test_the_process_list_is_paged(service):
    first = service.http.get("/processes?limit=2").json()
    rest = service.http.get(first["links"][-1]["href"]).json()
    assert [len(page["processes"]) for page in (first, rest)] == [2, 1]
    assert [link["rel"] for link in rest["links"]] == ["self"]


def test_the_job_list_is_filtered(service):
    one = service.run(**JOB)
    two = service.run(**JOB, process="backward", grad=f"job:{one}")
    three = service.submit(**LONG_JOB)
    service.wait_for_blocks(three)
    created = service.job(two)["created"]
    later = (datetime.fromisoformat(created) + timedelta(microseconds=1)).isoformat()
    expected = {
        "processID=backward": [two],
        "processID=pool,pyramid&type=process": [three, one],
        "type=other": [],
        "status=running,failed": [three],
        "status=running&status=successful&processID=pool": [three, one],
        f"datetime={created}": [two],
        f"datetime=../{created}": [two, one],
        f"datetime={later}/": [three],
        "minDuration=0&maxDuration=3600": [three, two, one],
        "minDuration=3600": [],
        "maxDuration=0": [],
    }
    lists = {query: service.http.get(f"/jobs?{query}").json()["jobs"] for query in expected}
    service.http.delete(f"/jobs/{three}")
    for query, jobs in lists.items():
        ours = [job["jobID"] for job in jobs if job["jobID"] in (one, two, three)]
        assert ours == expected[query], query
    first = service.http.get("/jobs?processID=pool&limit=1").json()
    assert service.http.get(first["links"][-1]["href"]).json()["jobs"][0]["jobID"] == one
    assert "START/END" in refusal(service.http.get("/jobs?datetime=today"), 422)
