PYTHON ?= python3
MARKS ?= full or corpora
BIN := $(CURDIR)/.venv/bin
PYTEST := "$(BIN)/python" -m pytest -n auto --dist loadfile
# Between them, these use every dependency.
LOWEST_TESTS := test_promises.py cli core/base/test_kernel.py core/read/test_as_written.py corpus/download \
	corpus/clean/test_clean_verdicts.py posttraining/test_viewer.py posttraining/sft/test_sft.py \
	tokenizer/report repository/test_gate.py tokenizer/test_export.py::test_an_encoding_of_tiktoken_becomes_a_tokenizer \
	tokenizer/compare/test_compare.py::test_gpt2_is_counted_by_tiktoken_with_special_text_as_text

export DVC_NO_ANALYTICS := 1
export HF_HUB_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_UPDATE_CHECK := 1
export RAY_USAGE_STATS_ENABLED := 0

.PHONY: repro test test-bounds test-lowest test-full lint check bench generate pins

repro: .venv/.run  ## run the pipeline of params.yaml
	"$(BIN)/tokmill" repro

test: .venv/.test  ## the tests that need no torch, Ray, browser or corpora
	$(PYTEST)

test-bounds: .venv/.test  ## the property tests again, with every index of every kernel checked
	NUMBA_BOUNDSCHECK=1 $(PYTEST) -m "hypothesis and not full and not corpora"

test-lowest: .venv/.lowest  ## some of the tests, with each dependency at its lower bound
	.venv/lowest/bin/python -m pytest -n auto --dist loadfile $(addprefix tests/,$(LOWEST_TESTS))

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

.venv/.lowest: scripts/lowest.py .venv/.test
	"$(BIN)/uv" venv --quiet --clear --python "$(BIN)/python" .venv/lowest
	"$(BIN)/python" -m scripts.lowest > .venv/lowest/pins.txt
	"$(BIN)/uv" pip install --quiet --python .venv/lowest --constraints .venv/lowest/pins.txt \
		-e ".[samples]" hypothesis pytest pytest-xdist transformers
	touch $@
