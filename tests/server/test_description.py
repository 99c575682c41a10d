"""What the service says of itself, and where it listens."""

import psutil

import xpool
from xpool.schema.request import Inputs


def test_probes(service):
    assert service.http.get("/health").json() == {"status": "ok", "version": xpool.__version__}
    assert service.http.get("/ready").json() == {"status": "ready", "workers": 2}
    assert all(service.http.head(path).is_success for path in ("/health", "/ready"))


def test_dashboard_answers_at_the_printed_url(service):
    assert "Dask" in service.http.get(service.dashboard, follow_redirects=True).text


def test_everything_listens_on_loopback(service):
    main = psutil.Process(service.process.pid)
    sockets = [
        one
        for process in (main, *main.children(recursive=True))
        for one in process.net_connections()
    ]
    listening = [one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN]
    assert len(listening) >= 5
    assert set(listening) == {"127.0.0.1"}


def test_openapi_is_typed_and_its_examples_plan(service):
    document = service.http.get("/openapi.json").json()
    inputs = document["components"]["schemas"]["Inputs"]["properties"]
    assert set(inputs) == set(Inputs.model_fields)
    assert all(one["description"] for one in inputs.values())
    submit = document["paths"]["/jobs"]["post"]
    assert list(submit["responses"]["422"]["content"]) == ["application/problem+json"]

    examples = submit["requestBody"]["content"]["application/json"]["examples"]
    earlier = service.run(**examples["pool"]["value"]["inputs"])
    for example in (one["value"] for one in examples.values()):
        if "grad" in example["inputs"]:
            example["inputs"]["grad"] = f"job:{earlier}"
        assert service.http.post("/plans", json=example).status_code == 200
