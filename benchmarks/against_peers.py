"""xpool beside other libraries. Every peer's result is checked against xpool's."""

import numpy as np
import scipy.ndimage
import scipy.stats
import tinybrain
import xarray as xr
from peers import LAYOUTS, forward_peers, torch_gradient
from timing import Case, best_times, geometric_mean, random, row, table, times

CASES = [
    Case("mean", 2, 2, 0),
    Case("max", 2, 2, 0),
    Case("mean", 3, 2, 1),
    Case("mean", 3, 1, 1),
    Case("mean", 8, 8, 0),
    Case("max", 3, 2, 1, (16, 64, 112, 112)),
    Case("mean", 3, 1, 1, (64, 1024, 14, 14)),
    Case("mean", 31, 1, 15, (1, 4, 1024, 1024)),
    Case("max", 31, 1, 15, (1, 4, 1024, 1024)),
]


def forward() -> None:
    names = ["ONNX Runtime", "OpenCV", *LAYOUTS]
    table("Forward", "xpool", "Floor", *names, "Over floor", "Ahead of fastest")
    ratios = []
    for case in CASES:
        x = random(case.shape)
        ours, peers = case.forward(x), forward_peers(case, x)
        expected = ours()
        for name, peer in peers.items():
            edge = case.padding if name == "OpenCV" and case.reduction == "mean" else 0
            inner = (..., *[slice(edge, -edge or None)] * 2)
            np.testing.assert_allclose(np.asarray(peer())[inner], expected[inner], atol=1e-5)
        ms = best_times({"xpool": ours, "floor": case.floor(x), **peers})
        ratios.append(min(ms[name] for name in names) / ms["xpool"])
        row(case, *ms.values(), times(ms["xpool"] / ms["floor"]), times(ratios[-1]))
    print(f"\nGeometric mean {times(geometric_mean(ratios))}, least {times(min(ratios))}.")


def backward() -> None:
    table("Backward", "xpool", *LAYOUTS, "Ahead of faster")
    ratios = []
    for case in CASES[:7]:
        x, grad = random(case.shape), random(case.result_shape)
        # The gradient of max needs the indices that the forward pass finds.
        peers = {
            name: torch_gradient(case, x, grad, layout, with_forward=case.reduction == "max")
            for name, layout in LAYOUTS.items()
        }
        ours = case.backward(x, grad)
        for peer in peers.values():
            np.testing.assert_allclose(peer(), ours(), atol=1e-5)
        ms = best_times({"xpool": ours, **peers})
        ratios.append(min(ms[name] for name in peers) / ms["xpool"])
        row(case, *ms.values(), times(ratios[-1]))
    print(f"\nGeometric mean {times(geometric_mean(ratios))}, least {times(min(ratios))}.")


def torch_alone() -> None:
    """The plainest comparison: NCHW, and PyTorch has its indices already."""
    table("Case", "Forward", "PyTorch", "Ahead", "Backward", "PyTorch", "Ahead")
    for case in (Case(name, *one) for name in ("mean", "max") for one in ((2, 2, 0), (3, 2, 1))):
        x, grad = random(case.shape), random(case.result_shape)
        theirs = torch_gradient(case, x, grad, LAYOUTS["PyTorch"], with_forward=False)
        pairs = [
            (case.forward(x), forward_peers(case, x)["PyTorch"]),
            (case.backward(x, grad), theirs),
        ]
        cells = []
        for ours, peer in pairs:
            np.testing.assert_allclose(peer(), ours(), atol=1e-5)
            own, other = best_times({"xpool": ours, "peer": peer}).values()
            cells += [own, other, times(other / own)]
        row(case, *cells)


def ranks() -> None:
    table("1020x1020", "xpool", "Peer", "Its time", "Ahead")
    shape = (1, 1, 1020, 1020)
    values, classes = random(shape), random(shape, "uint8") // 32
    plane, labels = values[0, 0], classes[0, 0]

    def compare(
        case: Case, x: np.ndarray, name: str, peer: object, atol: float = 0, **options: object
    ) -> None:
        ours = case.forward(x, **options)
        np.testing.assert_allclose(np.squeeze(peer()).astype(float), ours()[0, 0], atol=atol)
        own, other = best_times({"xpool": ours, name: peer}).values()
        row(
            f"{case._replace(shape=CASES[0].shape)} {x.dtype}", own, name, other, times(other / own)
        )

    for size in (2, 3):
        windows = np.lib.stride_tricks.sliding_window_view(labels, (size, size))[::size, ::size]
        flat = windows.reshape(*windows.shape[:2], -1)
        compare(
            Case("mode", size, size, 0),
            classes,
            "scipy.stats.mode",
            lambda f=flat: scipy.stats.mode(f, -1).mode,
        )

    def median_2x2() -> np.ndarray:
        """median_filter takes the upper middle value alone, so the lower needs a second pass."""
        low, high = (scipy.ndimage.rank_filter(plane, rank, 2) for rank in (1, 2))
        return ((low + high) / 2)[1:, 1:]

    compare(Case("median", 2, 1, 0), values, "2 x rank_filter", median_2x2, 1e-6)
    for size in (2, 3):
        ours = Case("median", size, 1, 0).forward(values)
        if size % 2:
            np.testing.assert_array_equal(
                scipy.ndimage.median_filter(plane, 3)[1:-1, 1:-1], ours()[0, 0]
            )
        own, other = best_times(
            {"xpool": ours, "peer": lambda n=size: scipy.ndimage.median_filter(plane, n)}
        ).values()
        row(f"median {size}/1/0 float32", own, "median_filter", other, times(other / own))

    image = random(shape, "uint8")
    # tinybrain rounds down, and takes another of tied modes; with three equal cells there is no tie.
    mean = np.asfortranarray(image[0, 0].T)
    compare(
        Case("mean", 2, 2, 0),
        image,
        "tinybrain",
        lambda: tinybrain.downsample_with_averaging(mean, (2, 2, 1))[0].T,
        1,
        dtype="same",
    )
    untied = classes.copy()
    untied[..., 1::2, 1::2] = untied[..., ::2, 1::2] = untied[..., 1::2, ::2]
    segments = np.asfortranarray(untied[0, 0].T)
    compare(
        Case("mode", 2, 2, 0),
        untied,
        "tinybrain",
        lambda: tinybrain.downsample_segmentation(segments, (2, 2, 1))[0].T,
    )


def numpy_engine() -> None:
    table("NumPy engine", "xpool", "xarray", "Ahead")
    shape = (1, 4, 1024, 1024)
    x = random(shape)
    labelled = xr.DataArray(x, dims=("n", "c", "y", "x"))
    for name in ("mean", "max"):
        for case, windows in (
            (Case(name, 2, 2, 0, shape), labelled.coarsen(y=2, x=2)),
            (Case(name, 8, 8, 0, shape), labelled.coarsen(y=8, x=8)),
            (Case(name, 3, 1, 1, shape), labelled.rolling(y=3, x=3, center=True, min_periods=1)),
        ):
            ours, peer = case.forward(x, engine="numpy"), getattr(windows, name)
            np.testing.assert_allclose(peer(), ours(), atol=1e-5)
            own, other = best_times({"xpool": ours, "xarray": peer}).values()
            row(case, own, other, times(other / own))
