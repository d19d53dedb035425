PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu

demo: .venv/.installed
	$(BIN)/gen3d demo --overwrite

# One thread in each of two processes is quicker for small networks than two threads in one.
test: .venv/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

# On a machine with a GPU: its tests, and its benchmark beside the plain peers.
gpu: .venv/.installed
	$(BIN)/pytest
	$(BIN)/python benchmarks/speed.py --device cuda --only training,commands

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml setup.py
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(TORCH) --editable ".[dev]"
	touch $@
