# The everyday commands. Each installs what is missing, then builds in build/.
#
#   make demo     run a trained model on the CPU, on Vulkan and on an emulated ARM board
#   make test     run the C++ tests, then the Python tests
#   make test-boards   run every test of emulated boards, of which `make test` runs a quick part
#   make test-pytorch  check operators and whole models' gradients against PyTorch, which it installs
#   make test-pip      install the Python package in clean environments, beside its usual neighbours
#   make test-address, make test-thread    the tests under sanitizers
#   make fuzz     run libFuzzer on each reader for SECONDS, then try 10,000 damaged files
#   make soak     20 minutes of mixed clients and random kills
#   make agent ARCH=aarch64|armv7|x86-64              the one-file agent, in dist/ARCH/
#   make runtime ARCH=aarch64|armv7|riscv64|x86-64    the embedded runtime; GPUS=1 adds the GPUs
#   make packages       .deb packages of the agent and the host programs, in dist/packages/
#   make test-packages  install those in a clean system, and run the services and the images; as root
#   make bench    time TensorFerry beside ONNX Runtime (options in ARGS); installs PyTorch
#   make bench-peers   the same beside OpenVINO, ncnn, IREE and TVM too, which it installs
#   make lint     check the format, lints and types of all the code
#   make docs     rewrite docs/operators.md and the stubs of ferry.ops from the registry
#   make format   format all the code
#   make clean    remove build/

PYTHON ?= python3
JOBS ?= $(shell nproc)

# chromium-common holds SwiftShader, the second Vulkan driver of the tests.
BUILD_PACKAGES := \
  ca-certificates ccache cmake g++ mold ninja-build pkg-config python3-dev python3-venv \
  libabsl-dev libcli11-dev libgmock-dev libgrpc++-dev libgtest-dev liblld-19-dev libonnx-dev \
  libprotobuf-dev libssl-dev libzip-dev libzstd-dev llvm-19-dev nlohmann-json3-dev \
  glslang-dev protobuf-compiler protobuf-compiler-grpc zlib1g-dev \
  glslang-tools libvulkan-dev libvulkan-volk-dev mesa-vulkan-drivers vulkan-validationlayers \
  spirv-tools chromium-common ocl-icd-libopencl1 opencl-c-headers pocl-opencl-icd \
  dpkg-dev libdlpack-dev libexif-dev libjpeg-dev libpng-dev libsqlite3-dev qemu-user \
  libcpp-httplib-dev libpq-dev libseccomp-dev prometheus-cpp-dev
TEST_PACKAGES := chromium chromium-driver curl fish iproute2 libnss-wrapper libwrap0 nftables \
  openssh-client zsh
# The validators of deploy/. Neither starts a service, and Compose needs no Docker engine for that.
TEST_PACKAGES += docker-compose systemd
LINT_PACKAGES := clang-format-19 clang-tidy-22

VENV := $(CURDIR)/.venv
# Puts the programs and the Python package of build/ ahead of any installed ones.
IN_BUILD := PATH="$(CURDIR)/build/bin:$$PATH" PYTHONPATH="$(CURDIR)/build/python"
CXX_FILES = $(wildcard $(shell git ls-files --cached --others --exclude-standard '*.c' '*.cc' '*.h'))

.PHONY: all demo test test-boards test-pytorch test-pip soak boards bench bench-peers lint docs \
  format clean configure build-packages lint-packages

all: configure
	cmake --build build -j $(JOBS)

demo: configure
	cmake --build build -j $(JOBS) --target ferry ferry-agent ferry_python
	$(MAKE) agent ARCH=aarch64
	@$(IN_BUILD) "$(VENV)/bin/python" -m examples.digits.demo

test: all boards
	ctest --test-dir build -j $(JOBS) --output-on-failure --no-tests=error
	$(IN_BUILD) "$(VENV)/bin/python" -m pytest tests

test-boards: all boards
	$(MAKE) agent ARCH=x86-64
	for arch in aarch64 armv7 x86-64; do $(MAKE) runtime ARCH=$$arch || exit; done
	FERRY_TEST_EVERYTHING=1 $(IN_BUILD) "$(VENV)/bin/python" -m pytest tests/boards

test-pytorch: all .venv/benchmarks.installed
	$(IN_BUILD) "$(VENV)/bin/python" -m pytest -m pytorch tests/ops
	$(IN_BUILD) "$(VENV)/bin/python" -m benchmarks.gradients

test-pip: all
	$(IN_BUILD) "$(VENV)/bin/python" -m pytest -m pip tests/packaging

soak: all
	@sh cmake/install_packages.sh curl
	FERRY_TEST_SOAK_SECONDS=1200 $(IN_BUILD) "$(VENV)/bin/python" -m pytest -s tests/faults/test_kills.py

# What the quick tests run, beside the build. sshd and PostgreSQL are only unpacked, as installing
# them would start them.
boards: build-packages
	@sh cmake/install_packages.sh $(TEST_PACKAGES)
	@sh cmake/device/fetch.sh build/sshd "$$(dpkg --print-architecture)" openssh-server
	@sh cmake/device/fetch.sh build/postgres "$$(dpkg --print-architecture)" postgresql-15
	$(MAKE) agent ARCH=aarch64
	$(MAKE) agent ARCH=armv7
	$(MAKE) runtime ARCH=riscv64

bench: all .venv/benchmarks.installed
	$(IN_BUILD) "$(VENV)/bin/python" -m benchmarks.cpu $(ARGS)

bench-peers: all .venv/benchmarks.installed
	.venv/bin/python -m pip install --quiet --disable-pip-version-check \
	  -r benchmarks/requirements-peers.txt -r requirements-dev.txt
	$(IN_BUILD) "$(VENV)/bin/python" -m benchmarks.peers $(ARGS)

# clang-tidy reads generated headers, so it needs the builds.
lint: all boards lint-packages
	@clang-format-19 --dry-run --Werror $(CXX_FILES)
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	nice -n 19 .venv/bin/python .ci/tidy.py --jobs $(JOBS)

docs: all
	$(IN_BUILD) "$(VENV)/bin/python" tools/describe_ops.py

format: lint-packages .venv/development.installed
	@clang-format-19 -i $(CXX_FILES)
	.venv/bin/ruff check --select I --fix
	.venv/bin/ruff format

clean:
	rm -rf build

configure: build-packages .venv/development.installed
	cmake -S . -B build -G Ninja --log-level=WARNING -DPython_EXECUTABLE="$(VENV)/bin/python" \
	  -DCMAKE_REQUIRE_FIND_PACKAGE_nanobind=ON

build-packages:
	@sh cmake/install_packages.sh $(BUILD_PACKAGES)

lint-packages: build-packages
	@sh cmake/install_packages.sh $(LINT_PACKAGES)

.venv/development.installed: requirements-dev.txt | build-packages
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@

.venv/benchmarks.installed: benchmarks/requirements.txt .venv/development.installed
	.venv/bin/python -m pip install --disable-pip-version-check -r $< -r requirements-dev.txt
	@touch $@

include cmake/device/device.mk
include deploy/packages.mk
include tests/sanitizers.mk
