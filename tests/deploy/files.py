"""What the deployment files say, as Docker, Compose and Kustomize read them."""

import json
import os
import re
import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
VARIABLES = {"XPOOL_TOKEN": "a-test-token", "XPOOL_BUCKET": "bucket", "XPOOL_TLS_FOLDER": "/tls"}


def tool(name):
    """Where .ci/check-deploy installs it, or else on the PATH."""
    return shutil.which(name, path=f"{ROOT}/.tools/deploy/bin{os.pathsep}{os.environ['PATH']}")


def instruction(name):
    """Its last use in the Dockerfile, which is in the final stage."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
    return re.findall(rf"^{name} (.*)", text, re.MULTILINE)[-1]


def image_environment():
    return dict(word.split("=", 1) for word in shlex.split(instruction("ENV")))


def compose(*options, variables=VARIABLES):
    """The services, with compose.OPTION.yaml on top."""
    files = ["compose.yaml", *(f"compose.{option}.yaml" for option in options)]
    command = [tool("docker-compose"), *(f"--file={DEPLOY / name}" for name in files)]
    command += [f"--env-file={os.devnull}", "config", "--format=json"]
    ended = subprocess.run(command, env=variables, capture_output=True, check=True)
    return json.loads(ended.stdout)["services"]


def environment_of(service):
    given = {name: value for name, value in service["environment"].items() if value is not None}
    return image_environment() | given


@cache
def manifests(*options):
    """The objects by kind and name, with these components."""
    with TemporaryDirectory() as folder:
        shutil.copytree(DEPLOY / "kubernetes", Path(folder, "xpool"))
        overlay = {"resources": ["xpool"], "components": [f"xpool/{one}" for one in options]}
        Path(folder, "kustomization.yaml").write_text(json.dumps(overlay))
        rendered = subprocess.check_output([tool("kubectl"), "kustomize", folder])
    found = {}
    for one in yaml.safe_load_all(rendered):
        found.setdefault(one["kind"], {})[one["metadata"]["name"]] = one
    return found
