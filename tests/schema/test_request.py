"""Which inputs go with which process."""

import pytest

from xpool import PoolingError
from xpool.cli.flags import parse_spec


def test_a_pyramid_needs_only_a_source():
    inputs = parse_spec("pyramid", {"source": "a.nc"}, {}).inputs
    assert (inputs.levels, inputs.factor, inputs.window) == (None, 2, None)


@pytest.mark.parametrize(
    ("process", "flags", "message"),
    [
        ("pyramid", {"window": "2"}, "A pyramid takes no window"),
        ("pyramid", {"ceil_mode": False}, "A pyramid takes no ceil_mode"),
        ("pyramid", {"grad": "b.nc"}, "Only a backward job takes grad"),
        ("pyramid", {"factor": "1"}, "factor cannot be 1"),
        ("pyramid", {"levels": "0"}, "levels cannot be 0"),
        ("pyramid", {"format": "netcdf"}, "cannot write netcdf.*'ome-zarr'"),
        ("pool", {"window": "2", "format": "ome-zarr"}, "cannot write ome-zarr"),
        ("pool", {"window": "2", "levels": "3"}, "Only a pyramid job takes levels"),
        ("pool", {}, "window is required"),
    ],
)
def test_inputs_that_do_not_go_with_the_process(process, flags, message):
    with pytest.raises(PoolingError, match=message):
        parse_spec(process, {"source": "a.nc"}, flags)
