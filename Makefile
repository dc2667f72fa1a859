VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint notebooks docs lowest

demo: $(VENV)/.installed-dev
	$(BIN)/python examples/demo.py

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Runs every notebook and leaves the files alone. NBMAKE=--overwrite saves the new outputs.
notebooks: $(VENV)/.installed-notebooks
	$(BIN)/python -m pytest --nbmake --durations=0 $(NBMAKE) notebooks

# Builds the manual into site/.
docs: $(VENV)/.installed-docs
	$(BIN)/python -m mkdocs build --strict

# Fits every model on the lowest versions that pyproject.toml allows, in an environment of its own.
LOWEST ?= .venv-lowest
lowest:
	python="$$(sh tools/find_python.sh)" && "$$python" -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python tools/lowest.py > $(LOWEST)/lowest.txt
	$(LOWEST)/bin/python -m pip install --quiet -c $(LOWEST)/lowest.txt -e '.[examples]'
	NUMBA_CACHE_DIR=$(LOWEST)/numba $(LOWEST)/bin/python -m tests.smoke

# The stem names an extra of pyproject.toml.
$(VENV)/.installed-%: pyproject.toml
	@test -x $(BIN)/python || { python="$$(sh tools/find_python.sh)" && "$$python" -m venv $(VENV); }
	$(BIN)/python -m pip install --quiet -e '.[$*]'
	@touch $@
