PYTHON ?= python3
BIN := .venv/bin
CORES ?= 2
# Snakemake's Slurm plugin makes every `snakemake` command crash on a system that has no `which` program.
EXTRAS := dev$(shell command -v which >/dev/null && echo ,slurm)

.PHONY: install demo lint test test-full test-oldest-torch test-newest-torch test-slurm benchmark format

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 14) else "topicap needs Python 3.11, 3.12 or 3.13. Name one, as in: make PYTHON=python3.13")'
	@case "$$(uname -sm)" in "Linux x86_64" | "Linux aarch64" | "Darwin arm64") ;; *) \
		echo "topicap needs Linux on x86-64 or ARM64, or a Mac with Apple silicon. On Windows, use WSL." >&2; exit 1;; esac
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	touch $@

demo: install
	$(BIN)/snakemake --cores $(CORES) --quiet --configfile config/demo.yaml -- results/table2.csv results/report.html

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakefmt --check Snakefile workflow

test: lint
	$(BIN)/pytest --numprocesses $(CORES) --dist loadfile -m 'not slow and not slurm'

test-full: lint test-oldest-torch test-newest-torch
	$(BIN)/pytest --numprocesses $(CORES) --dist loadfile -m 'not slurm'

# The tests that depend most on torch's version.
TORCH_TESTS := tests/models tests/inference/test_search.py tests/runtime/test_int8.py tests/runtime/test_matmul.py tests/runtime/test_operators.py

# The oldest torch and torchvision that pyproject.toml allows, in an environment of their own.
OLDEST := .venv/oldest-torch
$(OLDEST)/installed: .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip install --quiet --python $(OLDEST)/bin/python --editable . pytest hypothesis \
		$$(sed -nE 's/ *"(torch|torchvision)>=(.*)",/\1==\2/p' pyproject.toml)
	touch $@

test-oldest-torch: $(OLDEST)/installed
	$(OLDEST)/bin/python -m pytest $(TORCH_TESTS)

# What `pip install .` gives today. Every run upgrades it, and also trains two of the demo's models with it.
NEWEST := .venv/newest-torch
test-newest-torch: install
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(NEWEST)
	$(BIN)/uv pip install --quiet --upgrade --python $(NEWEST)/bin/python --editable . pytest hypothesis
	$(NEWEST)/bin/python -c 'import torch; print("torch", torch.__version__)'
	$(NEWEST)/bin/python -m pytest -m 'not slow' $(TORCH_TESTS) tests/workflow/test_demo.py

test-slurm: install
	$(BIN)/pytest -m slurm

benchmark: install
	$(BIN)/python -m benchmarks

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/snakefmt Snakefile workflow
