PYTHON ?= python3
BIN := .venv/bin
CORES ?= 2

.PHONY: install demo lint test test-full test-slurm benchmark format

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "topicap needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/snakemake --cores $(CORES) --configfile config/demo.yaml --quiet rules -- results/table2.csv
	@$(BIN)/topicap table

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakefmt --check Snakefile workflow

test: lint
	$(BIN)/pytest --numprocesses $(CORES) --dist loadfile -m 'not slow and not slurm'

test-full: lint
	$(BIN)/pytest --numprocesses $(CORES) --dist loadfile -m 'not slurm'

test-slurm: install
	$(BIN)/pytest -m slurm

benchmark: install
	$(BIN)/python -m benchmarks

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/snakefmt Snakefile workflow
