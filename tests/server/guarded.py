"""What the tests know of the service that has a token."""

import json

TOKEN = "k3y-of-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
PREFIX = "/tools/xpool"
JOB = {"source": "sst.nc", "window": 2, "engine": "numpy"}


def log_entries(service):
    whole_lines = service.log.read_text().split("\n")[:-1]
    return [json.loads(line) for line in whole_lines]
