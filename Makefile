PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test test-slow lint benchmark figures

demo: .venv/installed
	$(BIN)/python -m nn train --explain --check

test: .venv/installed-test
	$(BIN)/python -m pytest -q

test-slow: .venv/installed-test
	$(BIN)/python -m pytest -q -m slow

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/installed-plot
	$(BIN)/python -m benchmarks $(ARGS)

figures: .venv/installed-test
	$(BIN)/python -m docs.redraw

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

.venv/installed-%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	@touch $@
