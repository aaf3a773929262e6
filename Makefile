PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# The tests start hundreds of processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE
# Two workers of one thread each are faster than one of two. tests/conftest.py sets the order.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder

.PHONY: demo test check lint bench constraints

demo: .venv/installed
	$(BIN)/eo-stats demo demo

test: lint
	$(PYTEST)

check: lint
	$(PYTEST) -m 'not slow'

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

# An environment cannot change its Python, so it is made again.
.venv/created: .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet uv
	touch $@

.venv/installed: .venv/created pyproject.toml constraints.txt
	$(BIN)/uv pip install --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable '.[dev]'
	touch $@
