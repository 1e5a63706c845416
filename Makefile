PYTHON ?= python3
BIN = .venv/bin
PARALLEL ?= -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-slow lint docs notebooks benchmark figures

demo: .venv/installed
	$(BIN)/python -m nn train --explain --check

test: .venv/installed-test
	$(BIN)/python -m pytest -q $(PARALLEL)

test-slow: .venv/installed-test
	$(BIN)/python -m pytest -q $(PARALLEL) -m slow

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed-docs
	$(BIN)/python -m mkdocs build --strict

notebooks: .venv/installed-notebooks
	$(BIN)/python -m docs.notebooks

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
