BIN := .venv/bin
LAYERS := runtime agent serving models hardware
MODEL ?= smollm2-1.7b
export MODEL

.PHONY: install demo test test-airgap test-clients test-engines test-servers lint

install:
	@sh scripts/setup.sh
	@sh scripts/link.sh

demo:
	@sh scripts/setup.sh
	@sh scripts/demo.sh

test: lint
	@command -v chromium-browser >/dev/null || $(BIN)/python -m inhouse.hardware.programs chromium
	$(BIN)/inhouse pull smollm2-135m
	$(BIN)/pytest -n 3 --dist loadfile

test-airgap:
	@sh scripts/setup.sh dev
	$(BIN)/pytest -m airgap -v --durations=0 tests/runtime/bundle/test_airgap.py

test-clients:
	@sh scripts/setup.sh dev
	@sh scripts/test_clients.sh

test-engines:
	@sh scripts/setup.sh dev
	@sh scripts/test_engines.sh

test-servers:
	@sh scripts/setup.sh dev
	$(BIN)/pytest -m servers tests/runtime/mcp_client

# mypy finds the five folders under their import names through links.
lint:
	@sh scripts/setup.sh dev
	@mkdir -p .venv/mypy/inhouse && for layer in $(LAYERS); do ln -sfn ../../../$$layer .venv/mypy/inhouse/$$layer; done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=.venv/mypy $(BIN)/mypy $(LAYERS:%=-p inhouse.%)
	$(BIN)/lint-imports --no-logo
