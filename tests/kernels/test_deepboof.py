"""Both engines reproduce the results that DeepBoof 0.5.3 computed."""

import json

import numpy as np
import pytest

from xpool_kernels import pool, pool_backward

TOLERANCE = {"float64": 1e-12, "float32": 1e-5}


@pytest.fixture(scope="module")
def vectors(test_data):
    lines = (test_data / "vectors" / "deepboof.jsonl").read_text().splitlines()
    return [{"line": number, **json.loads(line)} for number, line in enumerate(lines, 1)]


def array(vector, name):
    shape = vector[name.removeprefix("grad_") + "_shape"]
    return np.array(vector[name], vector["dtype"]).reshape(shape)


def check(actual, vector, name):
    tolerance = TOLERANCE[vector["dtype"]]
    where = f"line {vector['line']}: {vector['pooling']}"
    np.testing.assert_allclose(
        actual, array(vector, name), tolerance, tolerance, err_msg=where, strict=True
    )


def test_forward(vectors, engine):
    assert len(vectors) == 240
    for vector in vectors:
        check(pool(array(vector, "input"), engine=engine, **vector["pooling"]), vector, "output")


def test_backward(vectors, engine):
    with_gradients = [vector for vector in vectors if "grad_input" in vector]
    assert len(with_gradients) == 26
    for vector in with_gradients:
        x, grad = array(vector, "input"), array(vector, "grad_output")
        check(pool_backward(x, grad, engine=engine, **vector["pooling"]), vector, "grad_input")
