# Objects, so that each program which links them has the tests.
add_library(ferry_gpu_tests OBJECT runs_test.cc test_modules.cc)
target_compile_options(ferry_gpu_tests PRIVATE -O0)
target_precompile_headers(ferry_gpu_tests REUSE_FROM ferry_test_headers)
target_link_libraries(ferry_gpu_tests PUBLIC ferry_hash ferry_runtime GTest::gmock)
set_property(SOURCE test_modules.cc PROPERTY COMPILE_DEFINITIONS
  FERRY_TEST_SHADERS="${CMAKE_CURRENT_BINARY_DIR}/../vulkan"
  FERRY_TEST_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}/..")
