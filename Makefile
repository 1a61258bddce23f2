PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
ENGINE := .tools/ministack
MINIMUM := .tools/minimum
NEWEST := .tools/newest
PARALLEL := -n auto --dist worksteal
ON_ENGINE := tests/engine examples tests/runtime tests/admin tests/streams tests/cli \
	tests/sharding --ignore tests/admin/simulation
ON_NEWEST := tests/codec tests/formats tests/client tests/emit \
	tests/runtime/test_stored_formats.py tests/runtime/test_every_type.py

# Nothing here may reach AWS, whatever the shell has configured.
export AWS_ACCESS_KEY_ID := testing
export AWS_SECRET_ACCESS_KEY := testing
export AWS_DEFAULT_REGION := us-east-1
export AWS_EC2_METADATA_DISABLED := true
unexport AWS_PROFILE AWS_SESSION_TOKEN AWS_ENDPOINT_URL AWS_ENDPOINT_URL_DYNAMODB
# The tests start many processes, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint format docs bench
.PHONY: test-engine test-extras test-manuals test-rules test-minimum test-newest
.PHONY: test-terraform test-browser test-peers test-search

demo: $(READY)
	$(BIN)/singletable design examples/hub.py
	$(BIN)/singletable build
	$(BIN)/python -m examples.daintree
	$(BIN)/singletable report models/daintree.py --out build/daintree.html \
		--sample build/daintree-items.jsonl --traffic models/daintree_traffic.toml

test: $(READY)
	$(BIN)/pytest $(PARALLEL)

test-engine: $(ENGINE)/.ready
	$(BIN)/pytest $(PARALLEL) -p tests.engine.switch -m 'not search' $(ON_ENGINE)

test-extras: $(READY)
	$(BIN)/pytest $(PARALLEL) -m extras tests/extras

test-manuals: $(READY)
	$(BIN)/pytest $(PARALLEL) -m manuals tests/released

test-rules: $(READY)
	$(BIN)/pytest $(PARALLEL) -m rules tests/runtime/relations

test-minimum: $(MINIMUM)/.ready
	$(MINIMUM)/bin/python scripts/check-floors
	$(MINIMUM)/bin/pytest $(PARALLEL)

test-newest: $(NEWEST)/.ready
	$(NEWEST)/bin/singletable build --check
	$(NEWEST)/bin/pytest $(PARALLEL) $(ON_NEWEST)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/singletable build --check

format: $(READY)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

docs: $(READY)
	$(BIN)/pip install --quiet --group docs
	$(BIN)/python scripts/stage_manual.py
	PATH="$(CURDIR)/$(BIN):$$PATH" zensical build --clean --strict

test-terraform: $(READY)
	scripts/install-opentofu
	$(BIN)/pytest -m terraform tests/terraform

test-browser: docs
	$(BIN)/pytest -m browser tests/browser

test-peers: $(READY)
	$(BIN)/pip install --quiet --group peers
	npm install --silent --no-package-lock --prefix tests/peers/programs
	$(BIN)/pytest $(PARALLEL) -m peers tests/peers

test-search: $(READY)
	scripts/with-opensearch $(BIN)/pytest -m search tests/search examples/daintree

bench: $(READY)
	$(BIN)/pip install --quiet --group bench
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks.sharding
	$(BIN)/python -m benchmarks.load
	$(BIN)/python -m benchmarks.cascade

# pip 25.1 is the first to install dependency groups.
$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --quiet --editable '.[testing]' --group dev
	touch $@

# MiniStack pins its own botocore, so it cannot share an environment with the tests.
$(ENGINE)/.ready: $(READY)
	$(PYTHON) -m venv --clear --without-pip $(ENGINE)
	$(BIN)/uv pip install --quiet --python $(ENGINE) --group engine
	touch $@

$(MINIMUM)/.ready: $(READY)
	$(PYTHON) -m venv --clear $(MINIMUM)
	$(BIN)/uv pip install --quiet --python $(MINIMUM) --resolution lowest-direct \
		--editable '.[testing,async]' --group dev
	touch $@

$(NEWEST)/.ready: $(READY) scripts/newest-python
	scripts/newest-python -m venv --clear --without-pip $(NEWEST)
	$(BIN)/uv pip install --quiet --python $(NEWEST) --editable '.[testing,async]' --group dev
	touch $@
