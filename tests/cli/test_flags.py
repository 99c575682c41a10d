"""From flags to the request model."""

from inspect import signature

import pytest

from xpool import PoolingError
from xpool.cli.flags import parse_spec
from xpool.cli.pooling import backward
from xpool.spec import WeightsSource, inputs_of


def parsed(**flags):
    return parse_spec("pool", {"source": "a.nc"}, {"window": "2"} | flags).inputs


def test_every_input_is_an_argument_or_a_flag():
    assert set(inputs_of("backward")) <= set(signature(backward).parameters)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        *[("window", text, (2, 3)) for text in ("2,3", "2x3", "2X3", "2, 3", "(2, 3)", "[2,3]")],
        ("padding", "1,2,3,4", ((1, 2), (3, 4))),
        ("padding", "same_lower", "same_lower"),
        ("padding_mode", "wrap", "wrap"),
        ("padding_value", "-inf", float("-inf")),
        ("padding_value", "lowest", "lowest"),
        ("nodata", "18446744073709551615", 2**64 - 1),
        ("reduction", "sst=mean, *=max", {"sst": "mean", "*": "max"}),
        ("chunks", "time=1,lat=512", {"time": 1, "lat": 512}),
        ("variables", "sea ice,2", ["sea ice", "2"]),
        ("zarr_format", "2", 2),
    ],
)
def test_spellings(name, text, value):
    assert getattr(parsed(**{name: text}), name) == value


def test_weights_from_another_file():
    assert parsed(weights="w", weights_source="b.nc").weights == WeightsSource(
        source="b.nc", variable="w"
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [("window", "2.5"), ("window", ""), ("padding", "1,2,3"), ("chunks", "512"), ("dims", "lat")],
)
def test_bad_values_name_their_flag(name, text):
    with pytest.raises(PoolingError, match=f"^{name} cannot be"):
        parsed(**{name: text})
