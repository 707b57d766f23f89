PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-deploy lint bench

demo: .venv/.plain
	$(BIN)/ustat demo

# With two test processes, more BLAS threads only contend for the cores.
test: .venv/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Real TLS, SLURM, SSH and S3 servers; deploy/README.md lists what they need.
test-deploy: .venv-deploy/.ready
	deploy/tests/isolated.sh .venv-deploy/bin/pytest -q deploy/tests

.venv-deploy/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-deploy
	.venv-deploy/bin/python -m pip install -q -e '.[deploy-test]'
	touch $@

# The peers hold pandas back, so they get an environment of their own.
bench: .venv-bench/.ready
	for script in benchmarks/bench_*.py; do .venv-bench/bin/python $$script || exit 1; done

.venv-bench/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install -q -e '.[bench]'
	touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.plain: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@ .venv/.plain
