"""The typed Python signatures have the request model's names and defaults."""

from inspect import Parameter, signature

import pytest

import xpool
import xpool_kernels
from xpool.operations import Request
from xpool.schema.request import OPTIONS, JobSpec, options_of
from xpool_kernels.pooling import Options

# Each input is in one of these sets, or else every function of its process must take it.
ONLY_IN_JOBS = {
    *("source", "grad", "group", "target", "overwrite"),
    *("append", "skip_existing", "keep_going", "name"),
    *("format", "codec", "zarr_format", "chunks", "target_chunks", "target_shards"),
    *("select", "bbox", "mask", "then"),
}
NEED_LABELS = {
    "dims",
    "variables",
    "decode",
    "closed",
    "resolution",
    "like",
    "align",
    "min_coverage",
}
NEED_VALUES = {
    *("reduction", "padding_value", "skipna", "min_count", "nodata", "weights", "dtype", "engine"),
    *("footprint", "classes"),
}
NO_OPTIONS = {"obj", "x", "grad", "shape", "out", "census", "axes", "return_indices"}

# An object may be decoded already, and a bare array has no labels for 'auto' to look at.
LABELLED = {"decode": None}
BARE = {"reduction": "mean"}


def defaults(function):
    parameters = signature(function).parameters
    return {name: one.default for name, one in parameters.items() if name not in NO_OPTIONS}


@pytest.mark.parametrize(
    ("function", "process", "lacks", "differences"),
    [
        (xpool.pool, "pool", set(), LABELLED),
        (xpool.pool_backward, "backward", set(), LABELLED),
        (xpool.pyramid, "pyramid", set(), LABELLED),
        (Request, "pool", set(), LABELLED | {"format": None, "mask": None, "bbox": None}),
        (xpool_kernels.pool, "pool", NEED_LABELS, BARE),
        (xpool_kernels.pool_backward, "backward", NEED_LABELS, BARE),
        (Options, "pool", NEED_LABELS | {"reduction", "weights"}, {}),
        (xpool_kernels.output_shape, "pool", NEED_LABELS | NEED_VALUES, {}),
    ],
)
def test_a_signature_follows_the_model(function, process, lacks, differences):
    expected = {
        name: Parameter.empty if option.required else option.default
        for name, option in options_of(process).items()
        if name not in ONLY_IN_JOBS | lacks
    }
    assert defaults(function) == expected | differences


@pytest.mark.parametrize("method", [xpool.Client.submit, xpool.Client.plan])
def test_the_client_passes_any_input_on(method):
    _, process, *_, inputs = signature(method).parameters.values()
    assert process.default == JobSpec.model_fields["process"].default
    assert inputs.kind is Parameter.VAR_KEYWORD


def test_an_upload_is_decoded_as_an_object_is():
    assert defaults(xpool.Client.upload)["decode"] == LABELLED["decode"]


def test_the_exceptions_are_inputs():
    assert set(OPTIONS) >= ONLY_IN_JOBS | NEED_LABELS | NEED_VALUES
