PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PUBLISH_STUDY := $(BIN)/crlmaze publish --to results/published/studies --config

.PHONY: setup quick test lint publish lock seal

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; v = "%d.%d" % sys.version_info[:2]; sys.exit(v != "3.15" and "error: CRLMaze needs Python 3.15, and $(PYTHON) is %s; try make PYTHON=python3.15" % v)'
	@# An environment of another Python cannot be upgraded.
	$(PYTHON) -m venv $$(grep -qs '^version.* = 3\.15' .venv/pyvenv.cfg || echo --clear) .venv
	$(BIN)/pip install --only-binary numpy,scipy,torch,numba,llvmlite,vizdoom \
		--constraint requirements.lock --editable '.[cluster,dev]'
	touch $@

quick: setup
	$(BIN)/snakemake --cores all --configfile config/quick.yaml --quiet rules host

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check workflow
	@# Jobs run in Snakemake's own environment, so no rule names one. Any other lint is an error.
	! $(BIN)/snakemake --lint 2>&1 | grep -E '^ +\* |Error' | grep -v 'Specify a conda environment'

# Adds finished runs to results/published, and renews the docs that show them.
publish: setup
	$(BIN)/crlmaze publish
	$(BIN)/crlmaze publish --set strategies=bank
	$(PUBLISH_STUDY) config/studies/same_start.yaml --set strategies=sup_same_start
	$(PUBLISH_STUDY) config/studies/first_term.yaml --set strategies=static_first_term
	$(PUBLISH_STUDY) config/studies/drift_twin.yaml
	$(BIN)/snakemake published
	cp results/published-report/tables/reproduction.md results/published-report/figures/figure4.png docs/

# For maintainers; read docs/developing.md first.
seal: setup
	$(BIN)/crlmaze seal

# Needs uv. Locks the latest release of each library.
lock:
	uv pip compile pyproject.toml --upgrade --all-extras --universal --python-version 3.15 \
		--no-annotate --no-header --quiet --output-file requirements.lock
