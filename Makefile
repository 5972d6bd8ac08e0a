# Each target sets up what it needs in a local virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
CXX_SOURCES := $(shell find csrc bench tests -name '*.cpp' -o -name '*.h')

.PHONY: demo test lint bench sanitize portability installs

demo: $(VENV)/.core
	@$(BIN)/toyfast demo

test: $(VENV)/.extra-test
	$(BIN)/pytest $(PYTEST_ARGS)

lint: $(VENV)/.extra-lint $(VENV)/.extra-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

bench: $(VENV)/.extra-bench
	$(BIN)/python -m bench $(BENCH_ARGS)

sanitize: $(VENV)/.extra-lint $(VENV)/.extra-test
	PATH="$(abspath $(BIN)):$$PATH" .ci/sanitize $(PYTEST_ARGS)

portability: $(VENV)/.extra-lint
	PATH="$(abspath $(BIN)):$$PATH" .ci/portability

installs:
	.ci/installs $(PYTHON)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml CMakeLists.txt $(filter csrc/%,$(CXX_SOURCES)) | $(BIN)/python
	$(INSTALL) --config-settings build-dir=build/wheel --editable .
	@touch $@

# An extra's packages are read from pyproject.toml, so that adding one does not build the core again.
$(VENV)/.extra-%: $(VENV)/.core
	$(BIN)/python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['$*'], sep='\n')" > $@.txt
	$(INSTALL) --requirement $@.txt
	@mv $@.txt $@
