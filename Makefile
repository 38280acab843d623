PYTHON ?= python3
VENV ?= .venv
# More requirements for pip, such as older versions.
PINS ?=
BIN = $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/demo
	@$(BIN)/python -m pipelines.average

test: $(VENV)/test
	$(BIN)/python -m pytest -q -n 2

lint: $(VENV)/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Each stamp file says that what its target needs is installed.
$(VENV)/demo: EXTRAS =
$(VENV)/test: EXTRAS = [test]
$(VENV)/lint: EXTRAS = [test,lint,s3,hdfs]
$(VENV)/demo $(VENV)/test $(VENV)/lint: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".$(EXTRAS)" $(PINS)
	@$(BIN)/python -m compileall -q mr_dask pipelines
	@touch $@
