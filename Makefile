PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock

.PHONY: demo test lint lock weights

demo: .venv/.product
	$(BIN)/fireharness search --budget-ms 150 --max-mb 1

test: .venv/.development weights
	$(BIN)/pytest --numprocesses 2 --dist worksteal --durations 15

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# What the smoke tests fine-tune. Tests fetch nothing, and without these they skip.
weights: .venv/.development
	-HF_HUB_DISABLE_TELEMETRY=1 $(BIN)/python -c 'from huggingface_hub import hf_hub_download; \
		[hf_hub_download(f"timm/{name}", "model.safetensors") \
		for name in ("resnet18.a1_in1k", "mobilenetv2_100.ra_in1k")]'

# Keeps the versions that the lock has; delete a line to move that one.
lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Python 3.11 or newer is needed. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/.development: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --editable '.[dev,ray,tensorrt]'
	touch $@ .venv/.product
