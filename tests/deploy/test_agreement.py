"""The deployment files agree with each other, and with the real commands and settings."""

import json
import re
import subprocess
from typing import NamedTuple
from urllib.parse import urlsplit

import dask
import pytest
import typer
from dask.utils import parse_bytes
from distributed.cli import dask_scheduler, dask_worker

from tests.deploy.files import (
    VARIABLES,
    compose,
    environment_of,
    image_environment,
    instruction,
    manifests,
    tool,
)
from xpool.cli import make_app
from xpool.execution.cluster import guard, keys
from xpool.server.settings import Settings

pytestmark = pytest.mark.skipif(
    not (tool("docker-compose") and tool("kubectl")), reason="run .ci/check-deploy for its tools"
)
OPTIONS = [(), ("s3",), ("tls",), ("s3", "tls")]
ROLES = ("api", "scheduler", "worker")
COMMANDS = {
    ("xpool", "serve"): typer.main.get_command(make_app("serve")).commands["serve"],
    ("dask", "scheduler"): dask_scheduler.main,
    ("dask", "worker"): dask_worker.main,
}


class Part(NamedTuple):
    """What Compose and Kubernetes both say about a container."""

    command: list
    environment: dict
    mounts: dict
    memory: int
    health_port: int

    @property
    def flags(self):
        """As the real command parses them."""
        return COMMANDS[tuple(self.command[:2])].make_context("", self.command[2:]).params


def from_compose(service):
    probe = service.get("healthcheck", {}).get("test", [image_environment()["XPOOL_PORT"]])
    mounts = {one["target"]: one.get("source") for one in service["volumes"]}
    memory = int(service["mem_limit"])
    return Part(service["command"], environment_of(service), mounts, memory, int(probe[-1]))


def from_pod(pod):
    [container] = pod["containers"]
    memory = parse_bytes(container["resources"]["limits"]["memory"])
    known = {"XPOOL_BUCKET": "bucket"} if "envFrom" in container else {}

    def expanded(text):
        return re.sub(r"\$\((\w+)\)", lambda match: known[match[1]], text)

    for one in container["env"]:
        sources = {
            "secretKeyRef": "token",
            "fieldRef": "127.0.0.1",
            "resourceFieldRef": str(memory),
        }
        known[one["name"]] = expanded(one.get("value") or sources[next(iter(one["valueFrom"]))])
    known.pop("XPOOL_BUCKET", None)
    claims = {one["name"]: one.get("persistentVolumeClaim") for one in pod["volumes"]}
    mounts = {one["mountPath"]: claims[one["name"]] for one in container["volumeMounts"]}
    [probed] = {container[key]["httpGet"]["port"] for key in container if key.endswith("Probe")}
    command = list(map(expanded, container["args"]))
    return Part(command, image_environment() | known, mounts, memory, ports(pod)[probed])


def ports(pod):
    return {one["name"]: one["containerPort"] for one in pod["containers"][0]["ports"]}


def template(objects, role):
    return objects["Deployment"][f"xpool-{role}"]["spec"]["template"]


def selected(objects, labels):
    return [
        role
        for role in ROLES
        if labels.items() <= template(objects, role)["metadata"]["labels"].items()
    ]


@pytest.fixture(scope="module", params=OPTIONS, ids=lambda options: "+".join(options) or "plain")
def options(request):
    return request.param


@pytest.fixture(scope="module", params=["compose", "kubernetes"])
def parts(request, options):
    """The API, the scheduler, a worker, and the scheduler's host name."""
    if request.param == "compose":
        services = compose(*options)
        return *(from_compose(services[role]) for role in ROLES), "scheduler"
    objects = manifests(*options)
    return *(from_pod(template(objects, role)["spec"]) for role in ROLES), "xpool-scheduler"


def test_every_variable_is_a_real_setting(parts):
    for name in (name for part in parts[:3] for name in part.environment):
        if name.startswith("XPOOL_"):
            assert name.removeprefix("XPOOL_").lower() in Settings.model_fields
        elif name.startswith("DASK_DISTRIBUTED"):
            dask.config.get(name.removeprefix("DASK_").lower().replace("__", "."))


def test_the_service_accepts_its_settings(parts, monkeypatch, tmp_path):
    api = parts[0]
    assert api.command == json.loads(instruction("CMD"))
    assert not any(api.flags.values())
    for name, value in api.environment.items():
        if name.startswith("XPOOL_"):
            monkeypatch.setenv(name, str(tmp_path) if value == "/data" else value)
    assert Settings().port == api.health_port == int(instruction("EXPOSE"))


def test_only_the_api_has_the_users_file(parts):
    folder = parts[0].environment["XPOOL_USERS"].rpartition("/")[0]
    assert [folder in part.mounts for part in parts[:3]] == [True, False, False]


def test_all_meet_at_the_scheduler(parts, options):
    api, scheduler, worker, host = parts
    address = f"tls://{host}:{scheduler.flags['port']}"
    assert api.environment["XPOOL_SCHEDULER"] == address
    assert worker.environment["DASK_SCHEDULER_ADDRESS"] == address
    for part in (scheduler, worker):
        assert urlsplit(f"//{part.flags['dashboard_address']}").port == part.health_port
        assert "XPOOL_TOKEN" not in part.environment


def test_workers_see_the_data_and_the_store(parts, options):
    api, _, worker, _ = parts
    for place in (api.environment["XPOOL_DATA"], api.environment["XPOOL_STORE"]):
        if "s3" in options:
            assert place.startswith("s3://bucket/")
        else:
            assert api.mounts[place] == worker.mounts[place] is not None
    assert ("/store" in worker.mounts) == ("s3" not in options)
    assert api.mounts[api.environment["XPOOL_STATE"]] not in (None, *worker.mounts.values())
    assert all("/tmp" in part.mounts for part in parts[:3])


def test_dask_knows_the_memory_limit(parts):
    worker = parts[2]
    assert parse_bytes(worker.flags["memory_limit"]) == worker.memory


def test_both_have_the_same_settings_for_dask(options):
    services, objects = compose(*options), manifests(*options)
    for role in ROLES:
        both = from_compose(services[role]), from_pod(template(objects, role)["spec"])
        first, second = (
            {name: value for name, value in part.environment.items() if "DISTRIBUTED" in name}
            for part in both
        )
        assert first == second


def test_dask_admits_only_holders_of_the_key(parts):
    for part in parts[:3]:
        assert part.environment["DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION"] == "True"
        assert "/tls" in part.mounts
    for part in parts[1:3]:
        assert part.flags["preload"] == (guard.__name__,)


def test_the_key_is_made_before_any_part_starts(options):
    services, objects = compose(*options), manifests(*options)
    command = ["python", "-m", keys.__name__, "/tls"]
    assert services["keys"]["command"] == command
    assert "depends_on" not in services["keys"]
    for role in ROLES:
        pod, mounts = template(objects, role)["spec"], from_compose(services[role]).mounts
        [volume] = (one for one in pod["volumes"] if one["name"] == "tls")
        if "tls" in options:
            assert mounts["/tls"] == VARIABLES["XPOOL_TLS_FOLDER"]
            assert set(volume) == {"name", "secret"} and not pod.get("initContainers")
            continue
        assert mounts["/tls"] == services["keys"]["volumes"][0]["source"]
        assert services[role]["depends_on"]["keys"]["condition"] == "service_completed_successfully"
        [first], [container] = pod["initContainers"], pod["containers"]
        assert first["args"] == command and first["env"][0]["name"] == "XPOOL_TOKEN"
        assert all(first[key] == container[key] for key in ("image", "securityContext"))


def test_compose_publishes_only_the_api_and_restarts_everything(options):
    services = compose(*options)
    assert [name for name in services if "ports" in services[name]] == ["api"]
    assert services["api"]["ports"][0]["target"] == int(instruction("EXPOSE"))
    assert {services[role]["restart"] for role in ROLES} == {"unless-stopped"}


@pytest.mark.parametrize("token", [{}, {"XPOOL_TOKEN": ""}])
def test_compose_needs_a_token(token):
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        compose(variables=token)
    assert b"XPOOL_TOKEN" in refusal.value.stderr


def test_compose_takes_a_folder_and_a_memory_limit():
    variables = VARIABLES | {"XPOOL_DATA_VOLUME": "/srv/my grids", "XPOOL_WORKER_MEMORY": "6GiB"}
    worker = from_compose(compose(variables=variables)["worker"])
    assert worker.mounts["/data"] == "/srv/my grids"
    assert parse_bytes(worker.flags["memory_limit"]) == worker.memory == 6 * 2**30


def test_selectors_claims_and_ports_find_what_they_name(options):
    objects = manifests(*options)
    pods = {role: template(objects, role)["spec"] for role in ROLES}
    for role in ROLES:
        selector = objects["Deployment"][f"xpool-{role}"]["spec"]["selector"]
        assert selected(objects, selector["matchLabels"]) == [role]
    for name, role in (("xpool", "api"), ("xpool-scheduler", "scheduler")):
        service = objects["Service"][name]["spec"]
        assert selected(objects, service["selector"]) == [role]
        assert {one["targetPort"]: one["port"] for one in service["ports"]} == ports(pods[role])
    assert ports(pods["scheduler"])["dask"] == int(from_pod(pods["scheduler"]).flags["port"])
    claims = [claim for pod in pods.values() for claim in from_pod(pod).mounts.values() if claim]
    assert {claim["claimName"] for claim in claims} == set(objects["PersistentVolumeClaim"])


def test_only_xpool_reaches_dask(options):
    objects, allowed = manifests(*options), set()
    for policy in objects["NetworkPolicy"].values():
        [guarded] = selected(objects, policy["spec"]["podSelector"]["matchLabels"])
        for rule in policy["spec"]["ingress"]:
            for peer in (one["podSelector"]["matchLabels"] for one in rule["from"]):
                assert peer["app.kubernetes.io/name"] == "xpool"
                [caller] = selected(objects, peer)
                allowed |= {(caller, guarded, one.get("port")) for one in rule.get("ports", [{}])}
    assert allowed == {
        ("api", "scheduler", "dask"),
        ("api", "scheduler", "http"),
        ("worker", "scheduler", "dask"),
        ("scheduler", "worker", None),
        ("worker", "worker", None),
    }


@pytest.mark.parametrize("role", ROLES)
def test_pods_are_restricted(options, role):
    pod = template(manifests(*options), role)["spec"]
    user, [container] = pod["securityContext"], pod["containers"]
    assert pod["enableServiceLinks"] is False
    assert f"{user['runAsUser']}:{user['fsGroup']}" == instruction("USER")
    assert user["runAsNonRoot"] and user["seccompProfile"] == {"type": "RuntimeDefault"}
    assert container["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    assert container["image"] == compose()[role]["image"]
    assert "command" not in container  # It would replace the image's entrypoint.
