PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo quick test lint bench

demo: .venv/base.installed
	$(BIN)/partwise demo -o demo

quick: .venv/dev.installed
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2 --dist loadgroup -m "not slow and not triton"

test: .venv/dev.installed
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2 --dist loadgroup

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/bench.installed
	$(BIN)/python -m benchmarks.detection $(DATA)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

# Most of these packages' modules are never imported, and compiling them all is slow.
.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --no-compile -e ".[$*]"
	touch $@
