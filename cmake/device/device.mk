# `make agent` and `make runtime`: each builds in build/device/, and fills dist/ARCH/.

ARCH ?= x86-64
GPUS ?= 0

TRIPLE_x86-64 := x86_64-linux-gnu
TRIPLE_aarch64 := aarch64-linux-gnu
TRIPLE_armv7 := arm-linux-gnueabihf
TRIPLE_riscv64 := riscv64-linux-gnu
TRIPLE := $(TRIPLE_$(ARCH))
# Debian's names for the architectures that it has gRPC for.
DEBIAN_x86-64 := amd64
DEBIAN_aarch64 := arm64
DEBIAN_armv7 := armhf

AGENT_LIBRARIES := \
  libabsl-dev libc-ares-dev libgrpc++-dev libgrpc-dev libprotobuf-dev libre2-dev \
  libseccomp-dev libssl-dev zlib1g-dev
DEVICE := $(CURDIR)/build/device
DIST := $(CURDIR)/dist/$(ARCH)
CROSS := -G Ninja --log-level=ERROR -Wno-dev --no-warn-unused-cli -DCMAKE_SYSTEM_NAME=Linux \
  -DCMAKE_SYSTEM_PROCESSOR=$(firstword $(subst -, ,$(TRIPLE))) \
  -DCMAKE_C_COMPILER=$(TRIPLE)-gcc -DCMAKE_CXX_COMPILER=$(TRIPLE)-g++

# $(call build_part,PART,OPTIONS)
define build_part
cmake -S . -B "$(DEVICE)/$1-$(ARCH)" $(CROSS) -DFERRY_PART=$1 -DFERRY_SOURCES="$(DEVICE)/sources" $2
cmake --build "$(DEVICE)/$1-$(ARCH)" -j $(JOBS)
cmake --install "$(DEVICE)/$1-$(ARCH)" --prefix "$(DIST)"
endef

.PHONY: agent runtime cross-compiler

agent: cross-compiler
	$(if $(DEBIAN_$(ARCH)),,$(error there is no agent for $(ARCH); use `make runtime ARCH=$(ARCH)`))
	@sh cmake/device/fetch.sh "$(DEVICE)/sysroot-$(ARCH)" $(DEBIAN_$(ARCH)) $(AGENT_LIBRARIES)
	$(call build_part,agent,-DFERRY_SYSROOT="$(DEVICE)/sysroot-$(ARCH)" -DFERRY_TRIPLE=$(TRIPLE))

runtime: cross-compiler
	$(call build_part,runtime,-DFERRY_GPUS=$(GPUS))
	cmake -S examples/embedded -B "$(DEVICE)/example-$(ARCH)" $(CROSS) -DCMAKE_BUILD_TYPE=Release \
	  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
	  -DCMAKE_PREFIX_PATH="$(DIST)" -DCMAKE_RUNTIME_OUTPUT_DIRECTORY="$(DIST)"
	cmake --build "$(DEVICE)/example-$(ARCH)"

cross-compiler: build-packages
	$(if $(TRIPLE),,$(error ARCH is "$(ARCH)", but must be x86-64, aarch64, armv7 or riscv64))
	@command -v $(TRIPLE)-g++ >/dev/null || sh cmake/install_packages.sh g++-$(subst _,-,$(TRIPLE))
	@sh cmake/device/fetch.sh "$(DEVICE)/sources" source abseil libmd libzip protobuf
