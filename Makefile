PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint

demo: .venv/demo
	@$(BIN)/python -m pipelines.average

test: .venv/test
	$(BIN)/python -m pytest -q -n 2

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Each stamp file says that what its target needs is installed.
.venv/demo: EXTRAS =
.venv/test: EXTRAS = [test]
.venv/lint: EXTRAS = [test,lint,s3,hdfs]
.venv/demo .venv/test .venv/lint: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".$(EXTRAS)"
	@$(BIN)/python -m compileall -q mr_dask pipelines
	@touch $@
