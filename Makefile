VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := $(shell find hdpzoo -name '*.py')

.PHONY: demo test lint

demo: $(VENV)/.ready
	$(BIN)/python examples/demo.py

test: $(VENV)/.ready
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# numba notices a change in a function's own file, but not in the files that it calls.
$(VENV)/.ready: $(VENV)/.installed $(SOURCES)
	@find hdpzoo tests -name '*.nb[ic]' -delete
	@touch $@

$(VENV)/.installed: pyproject.toml
	@test -x $(BIN)/python || { python="$$(sh tools/find_python.sh)" && "$$python" -m venv $(VENV); }
	$(BIN)/python -m pip install --quiet -e '.[dev]'
	@touch $@
