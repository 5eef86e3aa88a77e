# Every target sets up what it needs in .venv. Python 3.11 or later is the only requirement.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: check test nightly history lint

check: $(READY)  ## Search every installed framework, and write reports/latest.
	$(BIN)/weightproof run $(FLAGS)

test: $(READY)  ## The harness's own tests, then the properties.
	$(BIN)/pytest -n 2 --dist loadfile harness/tests
	$(BIN)/pytest properties/

nightly: $(READY)  ## Fresh seeds, a time budget and the canary.
	$(BIN)/weightproof run --profile nightly $(FLAGS)

history: $(READY)  ## Real bugs on real old releases.
	$(BIN)/pytest -m history

lint: $(READY)
	$(BIN)/ruff check harness properties
	$(BIN)/ruff format --check harness properties
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): pyproject.toml requirements/tested.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements/tested.txt -e '.[dev]'
	touch $@
