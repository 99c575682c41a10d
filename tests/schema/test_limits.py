"""A service's limits, for windows of every form."""

import pytest

from xpool.errors import TooLargeError
from xpool.schema.limits import Limits
from xpool.schema.request import Inputs

LONG = {"time": 100_000, "lat": 2}


def check(options):
    Limits().check_inputs(Inputs(source="a.nc", **options))


@pytest.mark.parametrize(
    "options",
    [
        {"window": "all"},
        {"window": {"time": "100YS", "lat": 2}, "dilation": 99_999},
        {"window": LONG, "dilation": {"lat": 5}},
        {"window": [100_000, 2, "all"], "dilation": [1, 5, 1]},
        {"window": LONG, "dilation": [5, 1], "dims": ["lat", "time"]},
        {"window": [2, 100_000], "dilation": {"lat": 5}, "dims": ["lat", "time"]},
    ],
)
def test_a_span_is_that_along_one_dimension(options):
    check(options)


@pytest.mark.parametrize("is_later", [False, True])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"window": {"time": 100_001}}, "spans 100001"),
        ({"window": ["all", 2, 100_001]}, "spans 100001"),
        ({"window": LONG, "dilation": {"time": 2}}, "spans 199999"),
        ({"window": LONG, "dilation": [2, 1]}, "spans 199999"),
        ({"window": [100_000, 2], "dilation": {"time": 2}, "dims": [0, 1]}, "spans 199999"),
        ({"window": 2, "stride": {"lat": 100_001}}, "stride is"),
        ({"window": 2, "padding": {"lat": [0, 100_001]}}, "--max-padding"),
    ],
)
def test_too_much_is_refused_in_any_step(options, cause, is_later):
    with pytest.raises(TooLargeError, match=cause):
        check({"window": "1D", "then": options} if is_later else options)
