PYTHON ?= $(shell for each in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$each -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$each && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
BENCH ?= sagas entries api features files webhooks movements payouts idle reconciliation start_up scale crowded
# The tests start hundreds of processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-long test-install test-interop test-browser test-fleet lint bench soak

install: .venv/installed

demo: .venv/installed
	@$(BIN)/corridor demo

# More workers than cores, since tests also wait. Handed out singly, so that no worker ends long after the rest.
test: .venv/installed-dev
	$(BIN)/pytest -q -n 4 --maxschedchunk 1

# The few tests that take most of the time, such as the fault simulation and the API's fuzzing.
test-long: .venv/installed-dev
	$(BIN)/pytest -q -n 3 --maxschedchunk 1 -m long

# Installs the built package into new environments, and downloads PostgreSQL from conda-forge.
test-install: .venv/installed-dev
	$(BIN)/pytest -q -m install

# Pays out through django-polaris, an anchor server that runs in an environment of its own.
test-interop: .venv/installed-dev .venv/polaris/installed
	$(BIN)/pytest -q -n 2 -m interop tests/interop

# Drives the console in Chromium, which must be installed.
test-browser: .venv/installed-dev
	$(BIN)/pytest -q -m browser tests/corridor/console

# Temporal, PgBouncer, a standby, and shards on servers of their own.
test-fleet: .venv/installed-dev .venv/fleet/installed
	$(BIN)/pytest -q -n 2 -m fleet

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For some of them only: make bench BENCH='api files'
bench: .venv/installed-bench
	set -e; for each in $(BENCH); do $(BIN)/python -m benchmarks.$$each; done

# The fault simulation at length. For a shorter run: make soak SOAK='--payouts 4000'
soak: .venv/installed-dev
	$(BIN)/python -m tests.simulation.soak $(SOAK)

.venv/installed: pyproject.toml constraints.txt
	@test -n "$(PYTHON)" || { echo "Corridor needs Python 3.11 or later: set PYTHON to one" >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) .
	@touch $@

.venv/installed-%: .venv/installed
	$(INSTALL) '.[$*]'
	@touch $@

.venv/fleet/installed: tests/fleet/install | .venv/installed
	tests/fleet/install

.venv/polaris/installed: tests/interop/requirements.txt | .venv/installed
	$(BIN)/python -m venv --clear .venv/polaris
	.venv/polaris/bin/python -m pip install --quiet --no-deps --requirement $<
	.venv/polaris/bin/python -m pip check
	@touch $@
