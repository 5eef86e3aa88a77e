# Every target sets up what it needs in .venv. Python 3.11 or later is the only requirement.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: check test slow corpus nightly history replays installs lint

check: $(READY)  ## Search every installed framework, and write reports/latest.
	$(BIN)/weightproof run $(FLAGS)

test: $(READY)  ## The harness's own tests, then the properties.
	$(BIN)/pytest -n 2 --dist loadfile harness/tests
	$(BIN)/pytest properties/

slow: $(READY)  ## The tests that take too long, or install too much, for every commit.
	$(BIN)/python -m pip install --quiet -r requirements/tested.txt -r requirements/jobs.txt
	$(BIN)/pytest -m nightly --ignore properties/corpus

corpus:  ## Published trainers, in an environment of their own.
	test -x build/corpus/bin/python || $(PYTHON) -m venv build/corpus
	build/corpus/bin/pip install --quiet -r requirements/corpus.txt -e .
	build/corpus/bin/pip install --quiet --no-deps -r requirements/corpus-alone.txt
	build/corpus/bin/pytest -m nightly properties/corpus

nightly: $(READY)  ## Fresh seeds, a time budget and the canary.
	$(BIN)/weightproof run --profile nightly $(FLAGS)

history: $(READY)  ## Real bugs on real old releases.
	$(BIN)/pytest -m history

replays: $(READY)  ## The quick part of that: stored witnesses on their releases.
	$(BIN)/pytest -m history -k replay properties/history

installs: $(READY)  ## The wheel and the git URL, each in a new environment.
	$(BIN)/pytest -m 'installs and not nightly' harness/tests/shipping

lint: $(READY)
	$(BIN)/ruff check harness properties conftest.py
	$(BIN)/ruff format --check harness properties conftest.py
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

$(READY): pyproject.toml requirements/tested.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements/tested.txt -e '.[dev]'
	touch $@
