PYTHON ?= python3
UV := .tools/bin/uv
SYNC := $(UV) sync --frozen --inexact --compile-bytecode --quiet --python $(PYTHON)
BIN := .venv/bin

.PHONY: run test test-slow lint bench install install-torch

# Flags for the service go in XPOOL_ variables, as in: XPOOL_PORT=8080 make run
run: $(UV)
	$(SYNC) --no-dev
	test -e data/sst.nc || $(BIN)/python examples/write_sst.py data/sst.nc
	XPOOL_DATA=$${XPOOL_DATA:-data} exec $(BIN)/xpool serve

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-slow: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m slow

lint: install
	$(UV) lock --check --quiet
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(UV)
	$(SYNC) --group bench
	for name in kernels layers formats jobs commands archives grib folders appends many_statistics pyramids volumes polling fairness many_jobs; do $(BIN)/python benchmarks/$$name.py || exit; done

install: $(UV)
	$(SYNC)

# For the tests of the PyTorch layer. Unlike uv, pip takes a CPU build that its settings offer.
install-torch: install
	.tools/bin/pip --python $(BIN)/python install --quiet torch==2.13.0

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
