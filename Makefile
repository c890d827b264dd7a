PYTHON ?= python3
BIN := .venv/bin
comma := ,

# Compiling the modules is half of an install's time, and pip does it on one core.
define install
$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable "$(1)"
$(BIN)/python -m compileall -qq -j 0 .venv/lib 2>/dev/null || true
endef

.PHONY: demo test mypy pytest test-slow test-gpu

demo: .venv/.demo
	$(BIN)/python -m orchestrator.sweep orders=all

# The tests start many interpreters. With PYTHONDONTWRITEBYTECODE set, each would compile the source.
test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/python -m compileall -q orchestrator trainables
	$(MAKE) --no-print-directory --jobs 2 mypy pytest

# Side by side, because mypy alone would leave a core idle.
mypy:
	$(BIN)/mypy

pytest:
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# docs/development.md says what this needs.
test-slow: .venv/.test
	$(call install,.[dev$(comma)cluster])
	$(BIN)/pytest -m slow

# This installs nothing: PYTHON must have torch with CUDA. docs/development.md says what else.
test-gpu:
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(PYTHON) -m pytest tests/gpu

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(call install,.[models])
	touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/python
	$(call install,.[dev])
	touch $@ .venv/.demo
