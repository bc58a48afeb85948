# Builds with sanitizers, in build/address and build/thread, and what runs on them.

SECONDS ?= 600
SANITIZE_address := address,undefined,fuzzer-no-link
SANITIZE_thread := thread

SANITIZED := ASAN_SYMBOLIZER_PATH=/usr/bin/llvm-symbolizer-19

.PHONY: fuzz test-address test-thread

sanitizer-%: build-packages
	@sh cmake/install_packages.sh clang-22 libclang-rt-22-dev
	cmake -S . -B build/$* -G Ninja --log-level=WARNING -DFERRY_SANITIZE=$(SANITIZE_$*) \
	  -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
	  -DCMAKE_DISABLE_FIND_PACKAGE_nanobind=ON

fuzz: all sanitizer-address
	cmake --build build/address -j $(JOBS) --target fuzzer
	$(SANITIZED) $(IN_BUILD) "$(VENV)/bin/python" -m tests.fuzz.run --seconds $(SECONDS) --jobs $(JOBS) $(ARGS)
	cd build && $(IN_BUILD):"$(CURDIR)" "$(VENV)/bin/python" -m tests.fuzz.damage 10000
