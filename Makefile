PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
NEWEST ?= 3.13

.PHONY: install demo test test-slow test-newest lint

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[anndata,dev,flower,private]"
	touch $@

demo: $(READY)
	$(BIN)/fedgraph fit

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: $(READY)
	$(BIN)/pytest -m processes

# The data tests on the newest Python, whose standard library does much of the reading. They need
# no torch, which is gigabytes. PYENV_VERSION picks that Python where pyenv manages several.
test-newest:
	PYENV_VERSION=$(NEWEST) python$(NEWEST) -m venv .venv-newest
	.venv-newest/bin/python tools/reading_requirements.py > .venv-newest/requirements.txt
	.venv-newest/bin/pip install --quiet --no-compile --constraint constraints.txt \
		--requirement .venv-newest/requirements.txt
	.venv-newest/bin/pip install --quiet --no-deps --editable .
	.venv-newest/bin/pytest --numprocesses 2 --dist worksteal tests/data

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/deptry fedgraph
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
