"""From flags to the request model."""

import re

import numpy as np
import pytest
import typer

from xpool import PoolingError
from xpool.cli import make_app
from xpool.cli.flags import parse_spec
from xpool.schema.request import PROCESSES, options_of
from xpool.schema.step import VariableSource
from xpool_kernels.reductions import REDUCTIONS


def parsed(**flags):
    return parse_spec("pool", {"source": "a.nc"}, {"window": "2"} | flags).inputs


def parameters(process):
    return {
        one.name: one for one in typer.main.get_command(make_app(process)).commands[process].params
    }


@pytest.mark.parametrize("process", PROCESSES)
def test_the_arguments_and_flags_are_the_inputs_of_the_process(process):
    own = {"plan", "workers", "scheduler", "server", "upload", "as_json"}
    own |= {"no_wait", "idempotency_key", "memory_limit", "inputs"}
    own |= {"weights_source", "mask_source"}
    assert set(parameters(process)) - own == set(options_of(process))
    assert all(one.help for one in parameters(process).values())


def test_the_help_names_the_reductions_that_can_serve():
    def named(process, flag):
        return set(re.findall(r"\w+", parameters(process)[flag].help)) & set(REDUCTIONS)

    def able(ability):
        return {name for name, one in REDUCTIONS.items() if getattr(one, ability)}

    assert named("pool", "reduction") == named("pyramid", "reduction") == set(REDUCTIONS)
    assert named("backward", "reduction") == able("has_gradient")
    assert named("pool", "weights") == able("takes_weights")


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
        *[
            ("reduction", text, ("mean", "p2.5"))
            for text in ("mean,p2.5", "Mean + P2.5", "['mean', 'p2.5']")
        ],
        ("reduction", "[max]", ("max",)),
        ("reduction", "t2m=min+max,tp=sum", {"t2m": ("min", "max"), "tp": "sum"}),
        ("reduction", "t2m=min, max, *=sum", {"t2m": ("min", "max"), "*": "sum"}),
        ("classes", "[10, 20 30]", (10, 20, 30)),
        ("classes", "7", (7,)),
        ("footprint", "Disc", "disc"),
        ("footprint", "[[0, 1.5], [true, 1]]", ((0, 1.5), (1, 1))),
        ("chunks", "time=1,lat=512", {"time": 1, "lat": 512}),
        ("variables", "sea ice,2", ["sea ice", "2"]),
        ("zarr_format", "2", 2),
        ("zarr_format", "2.0", 2),
        ("window", "2.0x3.", (2, 3)),
        ("chunks", "lat=1e3", {"lat": 1000}),
        ("reduction", " MEAN", "mean"),
        ("reduction", "SST=Max", {"SST": "max"}),
        ("padding", "Same ", "same"),
        ("padding_mode", "Clipped, WRAP", ("clipped", "wrap")),
        ("padding_value", " Lowest", "lowest"),
        ("dtype", "Float32 ", "float32"),
        ("format", "GeoTIFF", "geotiff"),
        ("codec", "ZSTD", "zstd"),
        ("engine", "NumPy", "numpy"),
        ("reduction", "wind=circmean,*=Auto", {"wind": "circmean", "*": "auto"}),
        ("dims", "-3, -2", (-3, -2)),
        ("dims", "1,2", ("1", "2")),
        ("decode", False, False),
        ("window", "2x2x2", (2, 2, 2)),
        ("window", "1,2,3,4", (1, 2, 3, 4)),
        ("window", "(3,)", (3,)),
        ("window", "MS", "MS"),
        ("window", "3\u00a0months", "3 months"),
        ("window", "500ms", "500ms"),
        ("window", "1Dx2xall", ("1D", 2, "all")),
        ("window", "time=QS-DEC, x=2; y = all", {"time": "QS-DEC", "x": 2, "y": "all"}),
        ("window", '{"time": "1D"}', {"time": "1D"}),
        ("size", "7\u00d77", (7, 7)),
        ("resolution", "1x1.25", (1, 1.25)),
        ("resolution", "lat=1,lon=1.25", {"lat": 1, "lon": 1.25}),
        ("resolution", "1e-3", 0.001),
        ("overlap", " Centre", "center"),
        ("stride", "time=1", {"time": 1}),
        ("padding", "time=6:0,lat=Same", {"time": (6, 0), "lat": "same"}),
        ("padding", "6:0", ((6, 0),)),
        ("padding", "1,2,3", (1, 2, 3)),
        ("padding", "1:1,2,3,4", ((1, 1), 2, 3, 4)),
        ("padding_mode", "Lon=Wrap", {"Lon": "wrap"}),
        ("dims", "time", ("time",)),
        ("closed", "Right", "right"),
        ("weights", "area, duration", ("area", "duration")),
        ("bbox", "\u221225, 34 45.5,72", (-25, 34, 45.5, 72)),
        ("mask", "lsm>=0.5", "lsm>=0.5"),
        ("select", ["time=2020-06..", "z=500,850"], {"time": "2020-06..", "z": (500, 850)}),
        ("select", "id=007,A1,z=0.5", {"id": ("007", "A1"), "z": 0.5}),
        ("select", '{"city": "Paris, TX"}', {"city": "Paris, TX"}),
    ],
)
def test_spellings(name, text, value):
    assert getattr(parsed(**{name: text}), name) == value


def test_a_footprint_comes_from_a_file(tmp_path):
    np.save(path := tmp_path / "eye.npy", np.eye(2, dtype=bool))
    assert parsed(footprint=str(path)).footprint == ((1, 0), (0, 1))
    path.write_text("1 0")
    with pytest.raises(PoolingError, match="cannot be read"):
        parsed(footprint=str(path))


def test_spaces_around_paths_are_dropped():
    paths = {"source": [" a b.nc\n"], "target": "out.nc\u00a0"}
    inputs = parse_spec("pool", paths, {"window": "2"}).inputs
    assert (inputs.source, inputs.target) == (["a b.nc"], "out.nc")


@pytest.mark.parametrize("name", ["reduction", "chunks", "window", "padding", "select"])
def test_a_name_is_given_once(name):
    with pytest.raises(PoolingError, match="names 'a' more than once"):
        parsed(**{name: "a=1,b=2, a =3"})


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("pool a.nc b.nc --window 2 --window=3", "--window"),
        ("pyramid a.nc b.zarr --chunks x=1 --chunks y=2", "--chunks"),
        ("pool a.nc b.nc --window 2 --skipna --no-skipna", "--skipna or --no-skipna"),
        ("pool a.nc b.nc --window 2 --then --window 2 --window 3", "--window"),
        ("pool a.nc b.nc --window 2 --codec lz4 --then --window 3 --codec zstd", "--codec"),
        ("info a.nc --dims y,x --dims x,y", "--dims"),
    ],
)
def test_a_flag_has_one_value(line, flag):
    with pytest.raises(PoolingError, match=f"^{flag} is given with 2 different values"):
        make_app(line.split()[0])(line.split(), standalone_mode=False)


def test_a_flag_may_be_repeated_with_its_value(tmp_path, capsys):
    np.save(tmp_path / "a.npy", np.ones((4, 4)))
    make_app("info")(
        ["info", f"{tmp_path}/a.npy ", "--dims", "y,x", "--dims", "y,x"], standalone_mode=False
    )
    assert "Pools along y (4)" in capsys.readouterr().out


def test_weights_from_another_file():
    assert parsed(weights="w", weights_source="b.nc").weights == VariableSource(
        source="b.nc", variable="w"
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("window", "2.5"),
        ("window", ""),
        ("padding", "1:2:3"),
        ("chunks", "512"),
        ("dims", ""),
        ("window", "time=1D,2"),
        ("window", "time="),
        ("window", "2,,3"),
        ("stride", "time=1D"),
        ("bbox", "1,2,3"),
        ("bbox", "1,2,3,nan"),
        ("select", "2020"),
        ("select", "time="),
    ],
)
def test_bad_values_name_their_flag(name, text):
    with pytest.raises(PoolingError, match=f"^{name} cannot be"):
        parsed(**{name: text})
