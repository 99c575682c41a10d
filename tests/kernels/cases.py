"""Hypothesis strategies for whole calls of `pool`."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st

from tests.kernels import oracle

MODES = ["clipped", "constant", "edge", "reflect", "symmetric", "wrap"]
REDUCTIONS = [
    "mean",
    "sum",
    "max",
    "min",
    "count",
    "var",
    "std",
    "median",
    "mode",
    "circmean",
    "dbmean",
    "rms",
    "range",
    "p37.5",
]
DIFFERENTIABLE = ["mean", "sum", "max", "min", "var", "std", "dbmean", "rms", "range"]
WEIGHTED = ["mean", "sum", "count", "var", "std", "circmean", "dbmean", "rms"]
NODATA = -9.0
# For tests that compile many kernels.
compiled_is_slow = pytest.mark.parametrize(
    "engine", ["numpy", pytest.param("numba", marks=pytest.mark.slow)]
)


class Case(NamedTuple):
    x: np.ndarray
    grad: np.ndarray
    options: dict


def examples(count):
    """Settings for this many examples; a profile that asks for more scales them all alike."""
    return settings(max_examples=count * settings().max_examples // 100)


def each_reduction(names):
    """Parametrise over `reduction` and, where it takes weights, `weighted`."""
    plain = [pytest.param(name, False, id=name) for name in names]
    weighted = [
        pytest.param(name, True, id=f"weighted-{name}") for name in names if name in WEIGHTED
    ]
    return pytest.mark.parametrize(("reduction", "weighted"), plain + weighted)


@st.composite
def geometries(draw, largest=7, modes=MODES):
    """`(rows, columns)`, and geometry options under which at least one window fits."""

    def pairs(values):
        return st.tuples(values, values)

    options = {
        "window": draw(pairs(st.integers(1, 4))),
        "stride": draw(st.none() | pairs(st.integers(1, 2)) | pairs(st.integers(1, 5))),
        "dilation": draw(st.just(1) | pairs(st.integers(1, 3))),
        "padding": draw(
            pairs(pairs(st.integers(0, 2)))
            | pairs(pairs(st.integers(0, 9)))
            | st.sampled_from([0, 1, (2, 1), "same", "same_lower"])
        ),
        "padding_mode": draw(st.sampled_from(modes) | pairs(st.sampled_from(modes))),
        "ceil_mode": draw(st.booleans()),
    }
    shape = list(draw(pairs(st.integers(1, largest))))
    for axis in (0, 1):
        while not oracle.windows(shape, **options)[axis]:
            shape[axis] += 1
    return tuple(shape), options


@st.composite
def cases(draw, weighted=False, largest=7, missing=True, infinities=True, ties=True):
    """A float64 call. No value is dyadic, so the order of a sum shows in its last bits."""
    modes = [mode for mode in MODES if not (weighted and mode == "constant")]
    plane, options = draw(geometries(largest, modes))
    shape = (*draw(st.sampled_from([(), (), (2,), (2, 1), (1, 2)])), *plane)
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    x = rng.normal(size=shape)
    paddings = [0, 0.3, -7.7]
    if ties and draw(st.booleans()):
        x = rng.choice([-1.1, 0.3, 0.7], shape)
    specials = []
    if infinities and draw(st.integers(0, 3)) == 3:
        specials += draw(st.sampled_from([[np.inf], [-np.inf], [np.inf, -np.inf]]))
    if missing:
        options["skipna"] = draw(st.booleans())
        least = draw(st.sampled_from([1, 1, 1, 2, 3, 6]))
        options["min_count"] = min(least, options["window"][0] * options["window"][1])
        options["nodata"] = draw(st.sampled_from([None, NODATA]))
        specials += draw(st.sampled_from([[], [np.nan], [NODATA], [np.nan, NODATA]]))
    for special in specials:
        x[rng.random(shape) < rng.choice([0.05, 0.15, 0.5])] = special
    if "constant" in oracle.pair(options["padding_mode"]):
        options["padding_value"] = draw(st.sampled_from(paddings + specials))

    if weighted:
        layout = draw(st.sampled_from([shape, plane, (plane[0], 1), plane[1:], ()]))
        zeros = draw(st.sampled_from([0, 0.4]))
        options["weights"] = rng.uniform(0.1, 3, layout) * (rng.random(layout) >= zeros)
    return Case(x, rng.normal(size=oracle.result_shape(shape, **options)), options)


def partitions(size):
    """Ranges that follow one another and cover `range(size)`, down to one item each."""

    def between(edges):
        edges = sorted({0, size, *edges})
        return list(map(range, edges, edges[1:]))

    uneven = st.sets(st.integers(0, size), min_size=1, max_size=4)
    return (uneven | st.integers(1, 3).map(lambda step: range(0, size, step))).map(between)
