"""Lists, fractions and footprints, through a service."""

import numpy as np
import pytest
import xarray as xr

import xpool
from tests.harness import refusal
from tests.samples import assert_same_bits, ocean

JOB = {"source": "sst.nc", "engine": "numpy", "window": 3}


def test_a_list_under_a_footprint_and_its_preview(service):
    options = {"reduction": ["p90", "range"], "footprint": np.eye(3)}
    with xpool.Client(service.url) as client:
        (job := client.submit(**JOB, **options)).wait()
    expected = xpool.pool(ocean(), window=3, engine="numpy", **options)
    assert_same_bits(service.open(job.id).sst_range, expected.sst_range)
    preview = service.http.get(f"/jobs/{job.id}/preview?variable=sst_range").json()
    assert (preview["variables"], preview["notes"]) == (["sst_p90", "sst_range"], [])
    assert (preview["source"]["shape"], preview["result"]["shape"]) == ([20, 36], [6, 12])


def test_the_workers_find_the_classes(service):
    cover = xr.DataArray(np.ones((2100, 2100), "uint8"), dims=("y", "x"), name="cover")
    cover[-1, -1] = 200
    cover.to_zarr(service.data / "large-cover.zarr")
    job = service.run(**JOB | {"source": "large-cover.zarr", "window": 700}, reduction="fractions")
    result = service.open(job).cover
    assert result.cover_class.values.tolist() == [1, 200]
    assert result[1, -1, -1] == np.float32(1 / 700**2)
    assert service.http.get(f"/jobs/{job}/preview?index=1").json()["result"]["shape"] == [3, 3]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"reduction": "p101"}, "p0 to p100"),
        ({"reduction": "90th"}, "a percentile such as p90"),
        ({"reduction": {"sst": ["max", "max"]}}, "twice"),
        ({"footprint": [[1, 1], [1, 1]]}, "shape (2, 2)"),
        ({"footprint": [[1, -1, 1]] * 3}, "one is -1"),
        ({"footprint": "/etc/a.npy"}, "'disc', or a list of rows"),
        ({"reduction": "fractions", "classes": [1.5]}, "whole numbers"),
    ],
)
def test_refusals(service, inputs, cause):
    assert cause in refusal(service.post(**JOB | inputs), 422)
