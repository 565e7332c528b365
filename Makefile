PYTHON ?= python3
MARKS ?= full or corpora
BIN := $(CURDIR)/.venv/bin
PYTEST := "$(BIN)/python" -m pytest -n auto --dist loadfile

export DVC_NO_ANALYTICS := 1
export HF_HUB_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_UPDATE_CHECK := 1
export RAY_USAGE_STATS_ENABLED := 0

.PHONY: repro test test-bounds test-full lint check bench generate pins

repro: .venv/.run  ## run the pipeline of params.yaml
	"$(BIN)/tokmill" repro

test: .venv/.test  ## the tests that need no torch, Ray, browser or corpora
	$(PYTEST)

test-bounds: .venv/.test  ## the property tests again, with every index of every kernel checked
	NUMBA_BOUNDSCHECK=1 $(PYTEST) -m "hypothesis and not full and not corpora"

test-full: .venv/.full  ## all the others; they need Chromium, strace and TOKMILL_CORPORA
	$(PYTEST) -m "$(MARKS)"

lint: .venv/.test
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy" --strict
	"$(BIN)/lint-imports"

check: .venv/.run  ## rebuild in a copy, and compare with the committed hashes
	"$(BIN)/tokmill" check

bench: .venv/.full  ## needs TOKMILL_CORPORA; `make bench ONLY=core` runs one part
	"$(BIN)/python" -m benchmarks $(ONLY)

generate: .venv/.test  ## renew dvc.yaml, stages/, docs/reference.md and the type stub from the code
	"$(BIN)/python" -m scripts.generate

pins: .venv/.test  ## renew the requirements files from pyproject.toml
	"$(BIN)/python" -m scripts.pins

.venv/.run: requirements.txt pyproject.toml
	test -x "$(BIN)/python" || $(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet -r requirements.txt
	"$(BIN)/python" -m pip install --quiet --no-deps -e .
	touch $@

.venv/.test: requirements-test.txt .venv/.run
	"$(BIN)/python" -m pip install --quiet -r $<
	touch $@

.venv/.full: requirements-full.txt .venv/.test
	"$(BIN)/python" -m pip install --quiet -r $<
	touch $@
