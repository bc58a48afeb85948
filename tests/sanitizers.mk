# Builds with sanitizers, in build/address and build/thread, and what runs on them.

SECONDS ?= 600
SANITIZE_address := address,undefined,fuzzer-no-link
SANITIZE_thread := thread

PROGRAM_TESTS := tests/server tests/serving tests/faults

# $(call sanitized,KIND,COMMAND) runs it with that build's programs, where it has them. A daemon's
# report would go unseen, so every report goes to a file, and fails the command. A confined worker
# cannot write one, so a report also ends its process. That an allocation failed is only a warning.
define sanitized
rm -f build/$1/report.*; \
  export PATH="$(CURDIR)/build/$1/bin:$(CURDIR)/build/bin:$$PATH" PYTHONPATH="$(CURDIR)/build/python" \
    LSAN_OPTIONS="suppressions=$(CURDIR)/tests/leaks.txt" \
    $(foreach tool,ASAN UBSAN TSAN,$(tool)_OPTIONS="log_path=$(CURDIR)/build/$1/report:$(OPTIONS)"); \
  $2; status=$$?; ! cat build/$1/report.* 2>/dev/null | grep -v 'WARNING: .*failed to allocate' && exit $$status
endef
SYMBOLS := external_symbolizer_path=/usr/bin/llvm-symbolizer-19
# Tests crash workers and exhaust their memory on purpose.
OPTIONS := $(SYMBOLS):halt_on_error=1:handle_segv=0:allocator_may_return_null=1:print_suppressions=0

.PHONY: fuzz test-address test-thread

sanitizer-%: build-packages
	@sh cmake/install_packages.sh clang-22 libclang-rt-22-dev
	cmake -S . -B build/$* -G Ninja --log-level=WARNING -DFERRY_SANITIZE=$(SANITIZE_$*) \
	  -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
	  -DCMAKE_DISABLE_FIND_PACKAGE_nanobind=ON

# The Python package has no sanitizer, so these are the tests that drive the programs.
test-address: all boards sanitizer-address
	cmake --build build/address -j $(JOBS)
	$(call sanitized,address,ctest --test-dir build/address -j $(JOBS) --output-on-failure)
	$(call sanitized,address,"$(VENV)/bin/python" -m pytest $(PROGRAM_TESTS))

THREAD_TESTS := agent_test rpc_test runtime_test
test-thread: all boards sanitizer-thread
	cmake --build build/thread -j $(JOBS) --target $(THREAD_TESTS)
	$(call sanitized,thread,(for test in $(THREAD_TESTS); do build/thread/tests/$$test || exit; done))
	$(call sanitized,thread,"$(VENV)/bin/python" -m pytest $(PROGRAM_TESTS))

fuzz: all sanitizer-address
	cmake --build build/address -j $(JOBS) --target fuzzer
	ASAN_OPTIONS=$(SYMBOLS) $(IN_BUILD) "$(VENV)/bin/python" -m tests.fuzz.run --seconds $(SECONDS) --jobs $(JOBS) $(ARGS)
	cd build && $(IN_BUILD):"$(CURDIR)" "$(VENV)/bin/python" -m tests.fuzz.damage 10000
