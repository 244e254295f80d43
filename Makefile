PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: tutorial lab quick test lint docs clean

# Options pass through ARGS: make tutorial ARGS="--grid --csv grid.csv"
tutorial: $(VENV)/.has-plot
	$(BIN)/cuelist tutorial $(ARGS)

lab: $(VENV)/.has-lab
	mkdir -p build
	$(BIN)/cuelist lab --table --json build/lab.json --csv build/lab.csv --plot build/lab.png $(ARGS)

# For use while you work: the style checks, and the tests that are not marked slow.
quick: $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pytest --numprocesses auto --dist worksteal -m "not slow" $(ARGS)

test: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

lint: $(VENV)/.has-lint
	@test -d cuelist/engine || { echo "mypy and lint-imports need the links in cuelist/." \
		"Clone with: git clone -c core.symlinks=true"; exit 1; }
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p cuelist -p examples -p benchmarks
	$(BIN)/lint-imports --no-cache

# Open build/docs/index.html afterwards. Any warning fails the build.
docs: $(VENV)/.has-docs
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs/site \
		--doctree-dir build/doctrees $(ARGS) docs build/docs

clean:
	rm -rf .venv build dist docs/reference *.egg-info

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# Installs the package with one of its extras, and again when the requirements change.
$(VENV)/.has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
