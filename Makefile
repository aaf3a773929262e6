PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench constraints

demo: .venv/installed
	$(BIN)/eo-stats demo demo

# Two workers of one thread each are faster than one of two.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: .venv/installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable '.[dev,bench]'
	$(BIN)/python -m benchmarks $(ONLY)

# Pins what is installed, after a change to pyproject.toml has passed the tests.
constraints:
	$(BIN)/uv pip freeze --python $(BIN)/python --exclude-editable | grep -vE '^(pip|uv)==' > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable '.[dev]'
	touch $@
