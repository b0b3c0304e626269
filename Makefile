PYTHON ?= python3
BIN := .venv/bin
CORES ?= 2

.PHONY: install demo lint test test-full test-oldest-torch test-slurm benchmark format

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "topicap needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/snakemake --cores $(CORES) --configfile config/demo.yaml --quiet rules -- results/table2.csv results/report.html

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakefmt --check Snakefile workflow

test: lint
	$(BIN)/pytest --numprocesses $(CORES) --dist loadfile -m 'not slow and not slurm'

test-full: lint test-oldest-torch
	$(BIN)/pytest --numprocesses $(CORES) --dist loadfile -m 'not slurm'

# The oldest torch and torchvision that pyproject.toml allows, in an environment of their own.
OLDEST := .venv/oldest-torch
$(OLDEST)/installed: .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip install --quiet --python $(OLDEST)/bin/python --editable . pytest hypothesis \
		$$(sed -nE 's/ *"(torch|torchvision)>=(.*)",/\1==\2/p' pyproject.toml)
	touch $@

test-oldest-torch: $(OLDEST)/installed
	$(OLDEST)/bin/python -m pytest tests/models tests/inference/test_search.py tests/runtime/test_products.py

test-slurm: install
	$(BIN)/pytest -m slurm

benchmark: install
	$(BIN)/python -m benchmarks

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/snakefmt Snakefile workflow
