PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest
# Two processes fill two cores, so no idle thread of theirs may spin.
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_WAIT_POLICY=PASSIVE OPENBLAS_NUM_THREADS=1 \
	$(BIN)/pytest -q -n 2 --dist loadgroup

.PHONY: studio demo quick test lowest lint bench

studio: .venv/base.installed
	$(BIN)/partwise studio

demo: .venv/base.installed
	$(BIN)/partwise demo -o demo

quick: .venv/dev.installed
	$(PYTEST) -m "not slow and not triton"

test: .venv/dev.installed
	$(PYTEST)

# The tests, or those that TESTS selects, with each dependency at its lower bound. The kernels get a
# folder of their own, or each environment's would replace the other's.
lowest: $(LOWEST)/installed
	PYTHONDONTWRITEBYTECODE= NUMBA_CACHE_DIR=$(CURDIR)/$(LOWEST)/kernels \
		$(LOWEST)/bin/pytest -q $(TESTS)

lint: .venv/dev.installed node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npm run -s lint

bench: .venv/bench.installed
	$(BIN)/python -m benchmarks.detection $(DATA)

node_modules/.package-lock.json: package-lock.json
	npm ci --silent

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

# Most of these packages' modules are never imported, and compiling them all is slow.
.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --no-compile -e ".[$*]"
	touch $@

$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python tests/lowest_bounds.py > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/pip install -q --no-compile -r $(LOWEST)/bounds.txt -e ".[dev]"
	touch $@
