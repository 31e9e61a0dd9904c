# `make demo` and `make test` do all the set-up, into .venv. C2DAN_CUDA=1 builds with CUDA.
PYTHON ?= $(or $(shell command -v python$(file < .python-version)),python3)
VENV ?= .venv
BUILD := build/$(if $(filter 1 on ON true yes,$(C2DAN_CUDA)),cuda,cpu)
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
# A compiler needs up to 2 GB, so the default of cores + 2 jobs can exhaust a small machine.
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

.PHONY: demo test install system lint format conformance sanitize prototxts clean

demo: install
	$(BIN)/c2dan demo

test: install
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

system:
	@engine/install_system_packages.sh

$(VENV)/.requirements: pyproject.toml | system
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --quiet --group dev --group build
	touch $@

# Not isolated, so that the build folder is reused and only what changed is compiled.
install: $(VENV)/.requirements
	@$(BIN)/python engine/native_requirements.py | xargs -r $(BIN)/pip install --quiet
	@echo "Building Caffe; the first time takes a few minutes."
	$(BIN)/pip install --quiet --no-build-isolation --config-settings=build-dir=$(BUILD) .

CXX_FILES = $(shell find engine layers -name '*.cpp' -o -name '*.hpp' -o -name '*.cu' -o -name '*.cuh')

# mypy needs the dependencies, and the folders under the package's name.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/python .ci/dependencies.py
	rm -rf build/typed && mkdir -p build/typed/c2dan
	cp -r data_prep layers prototxt tools build/typed/c2dan/
	mv build/typed/c2dan/tools/package.py build/typed/c2dan/__init__.py
	cp -r engine/python/caffe engine/*.py benchmarks/*.py docker/*.py docs/*.py .ci/*.py build/typed/
	cd build/typed && $(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy --explicit-package-bases .

format: $(VENV)/.requirements
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CXX_FILES)

# Upstream's own tests. docs/architecture.md lists those that are left out.
# The pycaffe ones use two names that Python 3.12 dropped.
conformance: install
	@engine/install_system_packages.sh graphviz
	cmake --build $(BUILD) --target conformance
	cd $(BUILD)/caffe && GLOG_minloglevel=2 ../engine/conformance \
	  $$($(BIN)/python -c "import caffe; print('' if caffe.gpu_count() else '--gtest_filter=-*GPU*')")
	cd $(BUILD)/caffe/python/caffe/test && GLOG_minloglevel=2 $(BIN)/python -c \
	  "import unittest; T = unittest.TestCase; T.assertEquals, T.assertRaisesRegexp = T.assertEqual, T.assertRaisesRegex; unittest.main(None)"

# The tests of the C++ code, under AddressSanitizer and UBSan. Python itself leaks, so leaks are off.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZED := $(addprefix tests/test_,$(addsuffix .py,mmd_layer other_layers original_numbers fast_layers data_layer image_tools tool))
sanitize: install
	$(BIN)/pip install --quiet --no-build-isolation --no-deps --upgrade --target build/sanitized . \
	  -Cbuild-dir=build/sanitize -Cinstall.strip=false -Ccmake.build-type=None \
	  -Ccmake.define.CMAKE_CXX_FLAGS="-O1 -g1 -DNDEBUG $(SANITIZERS)"
	PYTHONPATH=$(abspath build/sanitized) LD_LIBRARY_PATH=$(abspath $(VENV))/lib ASAN_OPTIONS=detect_leaks=0 \
	  LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
	  $(BIN)/pytest --capture=sys $(SANITIZED)

prototxts: install
	$(BIN)/python -m c2dan.prototxt.paper

clean:
	rm -rf build
