"""The kernels' benchmark: python benchmarks/kernels.py [SECTION...]. Times are in ms."""

import sys
from importlib.metadata import version

import against_itself
import against_peers
import specialists

SECTIONS = [
    against_peers.forward,
    against_peers.backward,
    against_peers.torch_alone,
    specialists.specialists,
    against_peers.numpy_engine,
    against_itself.neighbours,
    against_itself.wide_windows,
    against_itself.missing_and_weights,
    against_itself.types,
    against_itself.scratch_and_threads,
    against_itself.start,
]
PACKAGES = [
    "numba",
    "numpy",
    "torch",
    "onnxruntime",
    "opencv-python-headless",
    "scipy",
    "tensorstore",
    "tinybrain",
    "xarray",
]

if __name__ == "__main__":
    sections = {section.__name__: section for section in SECTIONS}
    if unknown := set(sys.argv[1:]) - set(sections):
        sys.exit(f"There is no section {unknown.pop()}. Choose among: {', '.join(sections)}.")
    print(", ".join(f"{name} {version(name)}" for name in PACKAGES))
    for name in sys.argv[1:] or sections:
        sections[name]()
