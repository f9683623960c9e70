# Every target sets up what it needs: uv goes into .tools, and the locked packages into .venv.
PYTHON ?= python3
SWEEP ?= default
UV := .tools/bin/uv
BIN := .venv/bin
READY := .venv/.ready
LOWEST := .tools/lowest
TESTED_EXTRAS := anndata audio dask figures imaging netcdf slurm zarr
ROUGH := $(if $(filter-out 0,$(QUICK)),quick=true)
FIGURES := $(filter-out figures,$(basename $(notdir $(wildcard conf/experiment/*.yaml))))

.PHONY: help setup figures $(FIGURES) sweep ui bench accuracy test test-slow test-lowest lint api
.NOTPARALLEL:

help: ## List the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' Makefile
	@echo "  One figure:     $(sort $(FIGURES))"
	@echo "  ARGS='...' passes more words to a figure, a sweep, ui, bench or the tests."

setup: $(READY) ## Install the package and its command, .venv/bin/ntdlab

figures: $(READY) ## Draw every figure into results/; QUICK=1 gives a rough set in results/quick/
	$(BIN)/ntdlab experiment=figures $(ROUGH) $(ARGS)

$(FIGURES): $(READY)
	$(BIN)/ntdlab experiment=$@ $(ROUGH) $(ARGS)

sweep: $(READY) ## Run a ready sweep: SWEEP=default, theta, rank, solvers or noise
	$(BIN)/ntdlab sweep=$(SWEEP) $(ARGS)

ui: $(READY) ## Browse the runs in MLflow
	$(BIN)/ntdlab ui $(ARGS)

bench: $(READY) ## Race the peers and rewrite docs/performance.md; QUICK=1 only checks that it runs
	$(BIN)/python -m ntdlab.experiments.benchmarks $(if $(ROUGH),--quick) $(ARGS)

accuracy: $(READY) ## Score the answers and rewrite docs/accuracy.md; QUICK=1 only checks that it runs
	$(BIN)/python -m ntdlab.experiments.accuracy $(if $(ROUGH),--quick) $(ARGS)

test: $(READY) ## Run the quick tests
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 $(ARGS)

test-slow: $(READY) ## Run the rest: the docs' examples, servers, signals and the browser
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 -m slow $(ARGS)

test-lowest: $(READY) ## Run the quick tests with the lowest version that each dependency allows
	$(UV) venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(UV) pip install --quiet --python $(LOWEST) --resolution lowest-direct --group test \
		--editable . --requirements pyproject.toml $(addprefix --extra ,$(TESTED_EXTRAS))
	OMP_NUM_THREADS=1 NUMBA_CACHE_DIR="$(CURDIR)/$(LOWEST)/numba" $(LOWEST)/bin/pytest -q -n auto \
		--maxprocesses 4 $(ARGS)

lint: $(READY) ## Check the style, the types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy ntdlab experiments
	$(BIN)/lint-imports --no-cache

api: $(READY) ## Rewrite docs/api.md from the docstrings
	$(BIN)/python docs/write_api.py

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

$(READY): pyproject.toml uv.lock | $(UV)
	@$(UV) sync --frozen --inexact || { echo "Set-up failed. It needs the package index and Python" \
		"3.11 to 3.14; UV_PYTHON=/path/to/python chooses one."; exit 1; }
	@touch $@
