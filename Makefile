PYTHON ?= python3
NEWEST_PYTHON ?= python3.14
BIN := .venv/bin
BENCH := .venv-bench/bin/python benchmarks
# With two test processes, more BLAS threads only contend for the cores.
PYTEST = OPENBLAS_NUM_THREADS=1 $(1)/bin/pytest -q -n 2 --dist loadfile -m "$(or $(2),not long)"

.PHONY: demo test test-all test-long test-versions test-floors test-newest test-deploy test-plain lint docs bench bench-all

demo: .venv/.plain
	$(BIN)/ustat demo

test: .venv/.dev
	$(call PYTEST,.venv)

test-all: test test-plain test-long

# The tests again, with every compiled loop checked against its plain form.
test-plain: .venv/.dev
	$(call PYTEST,.venv) --both-forms

# The rest of each sweep and of the faults, the notebooks, the benchmarks, and the larger real data.
test-long: .venv/.dev
	$(call PYTEST,.venv,long)

# The two ends of what users may have installed.
test-versions: test-floors test-newest

test-floors: .venv-floors/.ready
	$(call PYTEST,.venv-floors)

.venv-floors/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-floors
	sed -n '/^dependencies/,/^]/s/ *"\([a-z-]*\).*>=\(.*\)",/\1==\2/p' $< > .venv-floors/floors.txt
	.venv-floors/bin/python -m pip install -q -c .venv-floors/floors.txt -e '.[dev]'
	touch $@

test-newest:
	$(NEWEST_PYTHON) -m venv .venv-newest
	.venv-newest/bin/python -m pip install -q --upgrade --upgrade-strategy eager -e '.[dev]'
	$(call PYTEST,.venv-newest)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.dev
	$(BIN)/sphinx-build -q -W --keep-going -c docs . build/docs

# Real TLS, SLURM, SSH and S3 servers; deploy/README.md lists what they need.
test-deploy: .venv-deploy/.ready
	deploy/tests/isolated.sh .venv-deploy/bin/pytest -q deploy/tests

.venv-deploy/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-deploy
	.venv-deploy/bin/python -m pip install -q -e '.[deploy-test]'
	touch $@

# The figures of the README, in about ten minutes.
bench: .venv-bench/.ready
	$(BENCH)/bench_start.py small
	$(BENCH)/bench_ranks.py auc clusters_and_weights kendall_tau concordance
	$(BENCH)/bench_engine.py float32
	$(BENCH)/bench_ranks.py --scale 0.25 big_auc

bench-all: .venv-bench/.ready
	for script in benchmarks/bench_*.py; do .venv-bench/bin/python $$script || exit 1; done

# The peers hold pandas back, so they get an environment of their own.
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
