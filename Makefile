# A short way into CMake. On Debian 12 each target installs what it lacks, through sudo unless you are root.
#
#   make          the command, at build/bin/burnish
#   make demo     trains a small network on Fashion-MNIST
#   make test     GoogleTest and pytest
#   make test-exports  models as PyTorch's exporters write them, against PyTorch itself
#   make test-arm the tests of kernels and training on NEON, cross-built and run under qemu
#   make test-avx512  the tests of kernels on AVX-512, emulated by Bochs
#   make test-conda   the build and some tests with conda-forge's newest compiler and libraries; needs micromamba
#   make test-packages  every task with the wheels, the git URL, the .deb and the CMake package
#   make sanitize the tests under ASan with UBSan, and under ThreadSanitizer
#   make fuzz     libFuzzer on each reader of files, for FUZZ_SECONDS
#   make lint     clang-format, ruff, mypy and clang-tidy; `make format` mends what it can
#   make bench    times burnish beside its peers and RELEASE; BENCH="--help" lists the options
#   make bench-recipe BENCH="PHOTOS"  fine-tunes on awkward data, beside a logistic regression
#   make wheel    dist/*.whl for PYTHON, with its libraries bundled; from 3.12 on, one wheel serves all
#   make gpu-kit  dist/gpu-kit, which tests and times the OpenCL device on another machine
#   make deb      dist/*.deb
#   make install  under PREFIX
#   make deps     the system's packages for all of these but test-arm, test-avx512, sanitize and fuzz

PYTHON ?= python3
PREFIX ?= /usr/local
# A Python that has the peers already; otherwise `make bench` and `make test-exports` install them in build/peers.
BENCH_PYTHON ?=
# What `make bench` times as one more engine: a git revision, a build folder, or nothing. The default is 0.1.0.
RELEASE ?= 847020e
# For `make test-packages` and `make gpu-kit`: Pythons from 3.12 on, with their headers.
LATER_PYTHONS ?= $(or $(wildcard $(HOME)/.pyenv/versions/3.1[2-9].*/bin/python),python3.12)
KIT_PYTHON ?= $(firstword $(LATER_PYTHONS))

LIBRARIES := libprotobuf-dev libhwy-dev libfmt-dev nlohmann-json3-dev libcli11-dev libjpeg-dev libpng-dev libwebp-dev \
  libtiff-dev libexif-dev libstb-dev libzip-dev zlib1g-dev libutf8proc-dev libcsv-dev libyaml-cpp-dev libpugixml-dev \
  libpcre2-dev
PACKAGES_build := g++ cmake ninja-build ccache pkg-config protobuf-compiler $(LIBRARIES) ocl-icd-opencl-dev libopenmpi-dev \
  libheif-dev
PACKAGES_demo := dataset-fashion-mnist
PACKAGES_python := python3-dev python3-venv ca-certificates
PACKAGES_test := libgtest-dev libgmock-dev pocl-opencl-icd oclgrind openmpi-bin chromium
PACKAGES_lint := clang-format clang-tidy-16
PACKAGES_arm := g++-aarch64-linux-gnu qemu-user mmdebstrap
PACKAGES_avx512 := genisoimage mmdebstrap
PACKAGES_sanitize := clang-16 libclang-rt-16-dev llvm-16
PACKAGES_package := git dpkg-dev file python3

CONFIGURE := cmake -S . -B build -G Ninja --log-level=WARNING
VENV := $(CURDIR)/.venv/bin
CXX_FILES = $(shell find $(wildcard include src tests examples benchmarks) -name '*.cc' -o -name '*.h')
FASHION := /usr/share/datasets/fashion-mnist

.PHONY: all deps demo extension developer-build test test-exports test-arm test-avx512 test-conda test-packages \
  sanitize fuzz lint format bench bench-recipe wheel gpu-kit deb install clean
# Ninja runs the jobs; two of these targets at once would share one build folder.
.NOTPARALLEL:

all: packages-build
	@$(CONFIGURE)
	@cmake --build build --target burnish_cli

deps:
	@tools/install-packages $(foreach group,build demo python test lint package,$(PACKAGES_$(group)))

packages-%:
	@tools/install-packages $(PACKAGES_$*)

demo: all packages-demo
	build/bin/burnish train examples/fashion_cnn.onnx $(FASHION) -o build/fashion.onnx --report build/fashion.html \
	  --epochs 3 --batch-size 64 --lr 0.1 --no-augment
	@echo
	build/bin/burnish eval build/fashion.onnx $(FASHION)
	@printf '\nTry next:\n'
	@printf '  %s\n' 'build/bin/burnish inspect build/fashion.onnx' 'build/bin/burnish bench build/fashion.onnx --profile' \
	  'build/bin/burnish train your_model.onnx your_photos/ -o mine.onnx'
	@echo 'and open build/fashion.html in a browser.'

.venv/installed: tools/requirements.txt | packages-python
	$(PYTHON) -m venv .venv
	$(VENV)/python -m pip install --quiet --no-compile --disable-pip-version-check -r $<
	@touch $@

extension: packages-build .venv/installed
	@$(CONFIGURE) -DBURNISH_PYTHON=ON -DPython_EXECUTABLE=$(VENV)/python
	@cmake --build build --target burnish_python

developer-build: packages-test extension
	@$(CONFIGURE) -DBURNISH_TESTS=ON
	@cmake --build build

test: developer-build
	ctest --test-dir build --output-on-failure --parallel $$(nproc)
	$(VENV)/python -m pytest -q

configure-%: packages-build packages-test packages-sanitize .venv/installed
	@CC=clang-16 CXX=clang++-16 cmake -S . -B build-$* -G Ninja --log-level=WARNING -DBURNISH_SANITIZER=$* \
	  -DCMAKE_BUILD_TYPE=Sanitized -DCMAKE_CXX_FLAGS=-O1 -DBURNISH_TESTS=ON -DBURNISH_PYTHON=ON \
	  -DPython_EXECUTABLE=$(VENV)/python

# A sanitizer has a malloc of its own, and cannot live under a cap on memory. OpenCL's drivers and MPI are not
# instrumented, nor are the programs that the docs' examples build, and Chromium hangs under ASan's runtime.
SANITIZED_CTEST = GTEST_FILTER='-Leaks.*:*OpenCl*' ctest --output-on-failure --parallel $$(nproc) --test-dir
UNSANITIZED := test_limits or memory_limit or opencl or another_device or test_mpi or test_references or test_examples \
  or test_report

# Python never frees all of its memory, so leaks are left to the C++ tests. ASan must find libstdc++ as it starts.
sanitize: configure-address configure-thread
	cmake --build build-address
	$(SANITIZED_CTEST) build-address
	LD_PRELOAD="$$(clang-16 -print-file-name=libclang_rt.asan-$$(uname -m).so) libstdc++.so.6" ASAN_OPTIONS=detect_leaks=0 \
	  $(VENV)/python -m pytest -q -o pythonpath=build-address/python -k 'not ($(UNSANITIZED))'
	cmake --build build-thread --target tests/cpp/all
	TSAN_OPTIONS=die_after_fork=0 $(SANITIZED_CTEST) build-thread

FUZZERS ?= model checkpoint arrays idx tokenizer table zip yolo coco voc masks image config
FUZZ_SECONDS ?= 1800
FUZZ_JOBS ?= $(shell nproc)

# libFuzzer's entropic schedule would take over half of the time with so many branches.
fuzz: extension configure-address
	@cmake --build build-address --target $(FUZZERS:%=fuzz_%)
	PYTHONPATH=build/python:tests/python $(VENV)/python tests/fuzz/seeds.py build-address/corpus $(FUZZERS)
	@mkdir -p build-address/findings
	printf '%s\n' $(FUZZERS) | xargs -P $(FUZZ_JOBS) -I NAME sh -c 'build-address/bin/fuzz_NAME build-address/corpus/NAME \
	  -max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=60 -malloc_limit_mb=256 -close_fd_mask=2 -entropic=0 \
	  -artifact_prefix=build-address/findings/NAME- 2>build-address/NAME.log; s=$$?; tail -n 1 -v build-address/NAME.log; exit $$s'

UNPACK = mmdebstrap --quiet --mode=$$([ $$(id -u) = 0 ] && echo root || echo chrootless) --variant=extract

ARM_TESTS := int8 low_bit dense stream primitives trainer recipe

# Debian's libraries for Arm, unpacked apart from the system's own. Their absolute links must point into the folder.
build-arm/sysroot: | packages-arm
	rm -rf $@.part
	mkdir -p $@.part
	$(UNPACK) --arch=arm64 --include='$(LIBRARIES) libgtest-dev libgmock-dev' bookworm $@.part
	find $@.part -type l -lname '/*' -exec sh -c 'ln -sfnr "$$0$$(readlink "$$1")" "$$1"' $@.part {} \;
	mv $@.part $@

test-arm: packages-build build-arm/sysroot
	@cmake -S . -B build-arm -G Ninja --log-level=WARNING --toolchain cmake/aarch64.cmake -DBURNISH_TESTS=ON
	@cmake --build build-arm --target $(ARM_TESTS:%=%_test)
	GTEST_FILTER='-*OpenCl*' ctest --test-dir build-arm --output-on-failure --parallel $$(nproc) \
	  -R "^($$(echo $(ARM_TESTS) | tr ' ' '|'))$$"

AVX512_TESTS := int8 dense stream

# Debian 12's Bochs has no processor with AVX-VNNI or AVX512-BF16, so this is Debian 13's. Linux is Debian 12's.
build-avx512/emulator: | packages-avx512
	rm -rf $@.part $@.linux
	mkdir -p $@.part $@.linux
	$(UNPACK) --include='bochs bochs-term bochsbios vgabios busybox-static isolinux syslinux-common' trixie $@.part
	$(UNPACK) --include=linux-image-cloud-amd64 bookworm $@.linux
	cp $@.linux/boot/vmlinuz-* $@.part/vmlinuz
	rm -rf $@.linux
	mv $@.part $@

test-avx512: packages-build packages-test build-avx512/emulator
	@$(CONFIGURE) -DBURNISH_TESTS=ON
	@cmake --build build --target $(AVX512_TESTS:%=%_test)
	for name in $(AVX512_TESTS); do tools/run-on-avx512 build/bin/$${name}_test --gtest_filter='-*OpenCl*' || exit; done

CONDA_TESTS := model data dense stream int8 low_bit

test-conda: packages-build
	tools/test-in-conda build-conda $(CONDA_TESTS)

lint: packages-lint developer-build
	@clang-format --dry-run --Werror $(CXX_FILES)
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy
	$(VENV)/python tools/tidy.py

format: packages-lint .venv/installed
	@clang-format -i $(CXX_FILES)
	$(VENV)/ruff check --fix-only
	$(VENV)/ruff format

build/peers/installed: benchmarks/requirements.txt | packages-python
	$(PYTHON) -m venv build/peers
	build/peers/bin/python -m pip install --disable-pip-version-check -r $<
	@touch $@

test-exports: extension $(if $(BENCH_PYTHON),,build/peers/installed)
	$(or $(BENCH_PYTHON),build/peers/bin/python) -m pytest -q tests/exports

# A checkout without that revision, such as a source archive, goes without it.
RELEASE_BUILD := $(if $(RELEASE),$(or $(wildcard $(RELEASE)),$(addprefix build/releases/,$(addsuffix /build, \
  $(shell git rev-parse --quiet --verify --short '$(RELEASE)^{commit}' 2>/dev/null)))))

build/releases/%/build: | packages-build .venv/installed
	rm -rf $(@D)
	mkdir -p $(@D)
	git archive $* | tar -x -C $(@D)
	cmake -S $(@D) -B $@.part -G Ninja --log-level=WARNING -DBURNISH_PYTHON=ON -DPython_EXECUTABLE=$(VENV)/python
	cmake --build $@.part --target burnish_python
	ln -s build.part $@

bench: extension $(RELEASE_BUILD) $(if $(BENCH_PYTHON),,build/peers/installed)
	PYTHONPATH=build/python $(or $(BENCH_PYTHON),build/peers/bin/python) benchmarks/compare.py \
	  $(addprefix --release=,$(RELEASE_BUILD)) $(BENCH)
	$(if $(BENCH),,$(MAKE) bench BENCH="--precision int8")
	$(if $(BENCH),,$(MAKE) bench BENCH="resnet18 mobilenetv2_100 --mode inference --device opencl")

bench-recipe: extension $(if $(BENCH_PYTHON),,build/peers/installed)
	PYTHONPATH=build/python $(or $(BENCH_PYTHON),build/peers/bin/python) benchmarks/recipe.py $(BENCH)

wheel: packages-build packages-package .venv/installed
	$(VENV)/python tools/make_wheel.py $(PYTHON) dist

gpu-kit: packages-build packages-test .venv/installed
	@$(KIT_PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null || { \
	  echo "The kit's extension needs the headers of Python 3.12 or later, and $(KIT_PYTHON) is no such Python."; \
	  echo "Get one, as with 'pyenv install 3.12', and run: make gpu-kit KIT_PYTHON=FOLDER/bin/python"; exit 1; } >&2
	@cmake -S . -B build-kit -G Ninja --log-level=WARNING -DBURNISH_TESTS=ON -DBURNISH_PYTHON=ON -DBURNISH_STABLE_ABI=ON \
	  -DPython_EXECUTABLE="$$($(KIT_PYTHON) -c 'import sys; print(sys.executable)')" \
	  -Dnanobind_DIR="$$($(VENV)/python -m nanobind --cmake_dir)"
	@cmake --build build-kit --target burnish_cli burnish_python primitives_test bandwidth opencl_limits
	PATH="$(VENV):$$PATH" python tools/make_gpu_kit.py build-kit dist/gpu-kit

deb: all packages-package
	cpack --config build/CPackConfig.cmake -B build/deb
	@mkdir -p dist && cp build/deb/*.deb dist/

test-packages: extension wheel deb
	$(MAKE) wheel PYTHON=$(firstword $(LATER_PYTHONS))
	BURNISH_PYTHONS="$(PYTHON) $(LATER_PYTHONS)" $(VENV)/python -m pytest -q -o pythonpath='build/python tests/python' tests/packages

install: all
	cmake --install build --prefix $(PREFIX)

clean:
	rm -rf build build-* dist .venv
