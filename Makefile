PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNELS := $(wildcard tensorzip/codec/kernels/*.py tensorzip/codec/kernels/*.pxd)

.PHONY: demo test test-lowest test-clang test-aarch64 fuzz lint package bench clean

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# An editable install compiles the kernels, so it runs again when one of them changes.
$(VENV)/installed: pyproject.toml $(KERNELS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml $(KERNELS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/installed

demo: $(VENV)/installed
	$(BIN)/tensorzip encode samples/bunny.mp4 --output-dir demo --force
	$(BIN)/tensorzip encode samples/bunny.mp4 --ranks 40,40,15 -o demo/bunny-ranks.tzp --force
	$(BIN)/tensorzip encode samples/pines.npy --psnr 55 --output-dir demo --force
	$(BIN)/tensorzip decode demo/bunny.tzp demo/bunny-ranks.tzp --crf 18 --force
	$(BIN)/tensorzip decode demo/pines.tzp --force
	$(BIN)/tensorzip stats demo/bunny.tzp demo/bunny-ranks.tzp demo/pines.tzp

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest -q -n 2

# mypy and the tests, with every dependency and extra at exactly its lower bound.
LOWEST := build/lowest
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	sed -n '/^dependencies/,/^all /p' pyproject.toml | grep -oE '[^"]+>=[^"]+' | sed 's/>=/==/' > $(LOWEST)/pins.txt
	$(LOWEST)/bin/python -m pip install --quiet --requirement $(LOWEST)/pins.txt --editable ".[dev]"
	$(LOWEST)/bin/mypy --cache-dir $(LOWEST)/mypy
	$(LOWEST)/bin/python -m pytest -q

# Each script names the Debian packages that it needs. A second run compiles only what has changed.
test-clang test-aarch64: test-%: $(VENV)/installed-dev
	PYTHON=$(BIN)/python tests/other_machines/$*.sh build/$*

# Hostile files against a copy of the package whose kernels have AddressSanitizer.
FUZZ_INPUTS ?= 100000
fuzz: $(VENV)/installed-dev
	$(BIN)/python tests/fuzz/sanitised.py build/fuzz --count $(FUZZ_INPUTS)
	$(BIN)/python tests/fuzz/sanitised.py build/fuzz --count $(FUZZ_INPUTS) --writers
	$(BIN)/python tests/fuzz/sanitised.py build/fuzz --count $(FUZZ_INPUTS) --motion
	$(BIN)/python tests/fuzz/sanitised.py build/fuzz --count $(FUZZ_INPUTS) --grid

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

package: $(VENV)/installed-dev
	rm -rf dist
	$(BIN)/python -m build --quiet
	set -e; samples="$$PWD/samples"; folder="$$(mktemp -d)"; trap 'rm -rf "$$folder"' EXIT; \
	$(PYTHON) -m venv "$$folder"; "$$folder/bin/pip" install --quiet dist/*.whl; cd "$$folder"; \
	bin/tensorzip encode "$$samples/bunny.mp4" --ranks 40,40,15 -o bunny.tzp; \
	bin/tensorzip decode bunny.tzp; \
	bin/tensorzip stats bunny.tzp "$$samples/bunny.mp4"

# ARRAYS is a folder of .npy arrays on which to run beside the peers, and CLIPS lists colour videos.
bench: $(VENV)/installed-dev
	$(BIN)/python benchmarks/width.py
ifdef ARRAYS
	$(BIN)/python benchmarks/quality.py $(ARRAYS)
	$(BIN)/python benchmarks/speed.py $(ARRAYS)
	$(BIN)/python benchmarks/bounds.py $(ARRAYS)
	$(BIN)/python benchmarks/video.py $(ARRAYS) --time
endif
ifdef CLIPS
	$(BIN)/python benchmarks/video.py --colour $(CLIPS)
endif

clean:
	rm -rf build dist demo $(VENV) $(addprefix tensorzip/codec/kernels/,*.so *.c x86_v*)
