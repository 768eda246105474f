PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt \
	--only-binary :all: --no-binary docopt

.PHONY: run test lint bench

run: .venv/installed
	$(BIN)/crosstalk serve $(ARGS)

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

# An environment of another Python version, or one whose interpreter is gone, is rebuilt.
ifneq ($(shell $(BIN)/python -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null),$(PYTHON_VERSION))
.PHONY: .venv/pyvenv.cfg
endif
.venv/pyvenv.cfg:
	@PYTHON="$(PYTHON)" scripts/create-venv .venv

.venv/installed: pyproject.toml constraints.txt .venv/pyvenv.cfg
	@echo "Installing into .venv ..."
	$(PIP) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt .venv/pyvenv.cfg
	@echo "Installing every extra and the test tools into .venv ..."
	$(PIP) --editable '.[all,dev]'
	@touch $@ .venv/installed
