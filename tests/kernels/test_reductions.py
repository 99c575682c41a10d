"""The table of reductions is the only list of them, and nothing falls through it."""

import pickle

import numpy as np
import pytest

from tests.kernels import cases
from xpool_kernels import pool, pool_backward
from xpool_kernels.reductions import MEAN, REDUCTIONS, Reduction


def test_the_oracle_checks_every_reduction_and_ability():
    # Fractions have an axis more, and tests of their own.
    assert {*cases.REDUCTIONS, "fractions"} == {*REDUCTIONS, "p37.5"}
    assert set(cases.DIFFERENTIABLE) == {n for n, one in REDUCTIONS.items() if one.has_gradient}
    assert {*cases.WEIGHTED, "fractions"} == {
        n for n, one in REDUCTIONS.items() if one.takes_weights
    }


@pytest.mark.parametrize("record", REDUCTIONS.values(), ids=REDUCTIONS)
def test_a_record_is_the_same_on_a_worker(record):
    assert pickle.loads(pickle.dumps(record)) == record


@pytest.mark.parametrize("record", REDUCTIONS.values(), ids=REDUCTIONS)
def test_a_record_tells_the_truth(one_engine, record):
    x = np.array([[-3.0, -5.0, -10.0]])
    result, doubled = (pool(x * n, record.name, window=(1, 3), engine=one_engine) for n in (1, 2))
    if record.by_class:
        assert doubled.tolist() == result.tolist() == [[[np.float32(1 / 3)]]] * 3
        return
    assert record.transform or doubled == pytest.approx(result * 2**record.degree)
    assert record.is_circular or record.statistic.in_range == (x.min() <= result <= x.max())
    alone = pool(x, record.name, window=1, engine=one_engine)
    assert record.keeps_lone_cell == np.allclose(alone, x)


def test_a_statistic_without_kernels_is_an_error(monkeypatch, engine):
    record = Reduction("new", "New", MEAN._replace(name="unwritten"), "mean")
    monkeypatch.setitem(REDUCTIONS, "new", record)
    x = np.ones((2, 2))
    with pytest.raises(KeyError, match="unwritten"):
        pool(x, "new", window=1, engine=engine)
    with pytest.raises(KeyError, match="unwritten"):
        pool_backward(x, x, "new", window=1, engine=engine)
