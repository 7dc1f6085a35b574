PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: install demo test test-slow lint

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,flower,private]"
	touch $@

demo: $(READY)
	$(BIN)/fedgraph fit

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: $(READY)
	$(BIN)/pytest -m processes

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/deptry fedgraph
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
