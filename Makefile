# Each target works alone on a fresh machine, and installs what it lacks.
#
#   make build   the tools in build/bin, and `import trt` in .venv
#   make demo    compile MiniLM and rank sentences with it
#   make provider   the same as build, with the provider for ONNX Runtime
#   make test    the unit, lit and Python tests
#   make lint    formatting, clang-tidy, ruff and mypy
#   make tsan    the runtime's unit tests under ThreadSanitizer
#   make fuzz    run each of FUZZERS for SECONDS, under ASan and UBSan
#   make format  reformat the sources
#   make docs    regenerate the reference pages, and build the manual in build/site
#   make bench   time networks beside PyTorch; ARGS go to bench/run.py
#   make wheel   dist/*.whl; with PYTHON=python3.12 it serves later versions too
#   make check-install   run the demo from the wheel, and from `pip install git+file://...`

PYTHON ?= python3
BIN := .venv/bin
export HF_HUB_DISABLE_TELEMETRY := 1
export ORT_DISABLE_TELEMETRY := 1

BUILD_PACKAGES := build-essential ccache clang-22 cmake flatbuffers-compiler \
  libflatbuffers-dev libgmock-dev libgtest-dev libmlir-22-dev libprotobuf-dev \
  libxxhash-dev libzstd-dev lld-22 llvm-22-dev llvm-22-tools mlir-22-tools \
  ninja-build protobuf-compiler python3-dev python3-venv zlib1g-dev
# What ultralytics' OpenCV links.
TEST_PACKAGES := libgl1 libglib2.0-0
LINT_PACKAGES := clang-format-22 clang-tidy-22 git libclang-22-dev

CXX_SOURCES = $(wildcard $(shell git ls-files -co --exclude-standard '*.cpp' '*.h'))

# Without a CUDA toolkit, NVIDIA's Python packages supply ptxas, libdevice and
# cuda.h, in a folder that is laid out like one.
ifeq ($(wildcard $(or $(CUDA_HOME),/usr/local/cuda)/bin/ptxas),)
CUDA_GROUP := .venv/cuda.group
export CUDA_HOME := $(CURDIR)/.venv/cuda
endif

.PHONY: build provider demo test lint tsan fuzz format docs site bench wheel check-install clean
.PHONY: build-packages lint-packages test-packages
.NOTPARALLEL:

build: build/build.ninja $(CUDA_GROUP) .venv/build.group
	cmake --build build
	@echo "$(CURDIR)/build/python" > "$$(echo .venv/lib/python*/site-packages)/trt.pth"

demo: build .venv/demo.group
	$(BIN)/python examples/semantic_search.py --plan build/minilm.plan

provider: .venv/onnxruntime build

test: provider .venv/test.group .venv/optimum .venv/triton .venv/trtutils test-packages
	ctest --test-dir build --output-on-failure
	$(BIN)/pytest --numprocesses auto --maxprocesses 8

lint: provider .venv/lint.group lint-packages
	@clang-format-22 --dry-run --Werror $(CXX_SOURCES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python scripts/tidy.py build

tsan: build
	@scripts/install-packages.sh libclang-rt-22-dev
	cmake --preset default -B build-tsan \
	  -DCMAKE_CXX_FLAGS="-g1 -fsanitize=thread -shared-libsan -Qunused-arguments"
	cmake --build build-tsan --target TRTRuntimeTests
	LD_LIBRARY_PATH=$$(clang-22 --print-runtime-dir) build-tsan/test/unit/TRTRuntimeTests --gtest_brief=1

FUZZERS ?= $(shell basename -s .seeds build/test/fuzz/*.seeds)
SECONDS ?= 1200
fuzz: build
	@scripts/install-packages.sh libclang-rt-22-dev
	cmake --build build --target $(FUZZERS:%=fuzz-%)
	cd build/test/fuzz && for name in $(FUZZERS); do mkdir -p $$name.corpus && \
	  ./fuzz-$$name -max_total_time=$(SECONDS) -seed_inputs=@$$name.seeds $$name.corpus || exit; done

format: .venv/lint.group lint-packages
	@clang-format-22 -i $(CXX_SOURCES)
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

docs: build .venv/test.group
	scripts/dialect-reference.sh > docs/dialect.md
	$(BIN)/python test/python/update_operators.py
	$(MAKE) site
	@scripts/install-packages.sh doxygen
	doxygen docs/Doxyfile

# A broken link is a warning, and so an error.
site: build .venv/docs.group
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/site
	@ln -sf README.html build/site/index.html

bench: build .venv/bench.group
	$(BIN)/python bench/run.py $(ARGS)

wheel: provider
	scripts/build-wheel.sh $(PYTHON)

check-install: wheel
	scripts/check-install.sh $(PYTHON)

clean:
	rm -rf build build-tsan build-wheel-* dist

build-packages:
	@scripts/install-packages.sh $(BUILD_PACKAGES)

lint-packages:
	@scripts/install-packages.sh $(LINT_PACKAGES)

test-packages:
	@scripts/install-packages.sh $(TEST_PACKAGES)
# Where apt lacks this browser, the tests of the HTML report skip.
	-@scripts/install-packages.sh chromium-headless-shell

build/build.ninja: CMakePresets.json | build-packages .venv/build.group $(CUDA_GROUP)
	cmake --preset default

.venv/pip.installed: | build-packages
	scripts/create-venv.sh $(PYTHON) .venv
	@touch $@

# ONNX Runtime's wheel lacks its headers, which conda-forge has.
.venv/onnxruntime: | .venv/pip.installed
	@if command -v micromamba >/dev/null; then \
	  micromamba create --quiet --yes --no-deps --prefix $(CURDIR)/$@ --channel conda-forge \
	    'onnxruntime-cpp=1.24.2=*cpu'; \
	else echo "Without micromamba, the provider for ONNX Runtime is left out."; fi

.venv/optimum .venv/triton .venv/trtutils: pyproject.toml .venv/pip.installed
	$(BIN)/python -m pip install --quiet --no-compile --no-deps --upgrade --target $@ --group $(@F)
	@touch $@

.venv/%.group: pyproject.toml .venv/pip.installed
	@echo "Installing the '$*' dependency group of pyproject.toml into .venv."
	$(BIN)/python -m pip install --quiet --no-compile --group $*
	@$(if $(filter cuda,$*),cd .venv && ln -sfn lib/python*/site-packages/nvidia/cu13 cuda)
	@touch $@
