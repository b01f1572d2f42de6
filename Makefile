# Each target sets up what it needs in a virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

.PHONY: demo test lint bench

demo: $(VENV)/has-acir
	$(BIN)/acir query acir/examples/car.bif -e Starts=no -e Lights=dim

test: $(VENV)/has-dev
	$(BIN)/python -m pytest

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks

$(VENV)/has-acir: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) .
	touch $@

$(VENV)/has-%: $(VENV)/has-acir
	$(INSTALL) ".[$*]"
	touch $@
