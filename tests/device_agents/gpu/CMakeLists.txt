ferry_library(ferry_gpu_test_modules SOURCES test_modules.cc PUBLIC ferry_common PRIVATE ferry_hash)
target_compile_definitions(ferry_gpu_test_modules PRIVATE
  FERRY_TEST_SHADERS="${CMAKE_CURRENT_BINARY_DIR}/../vulkan"
  FERRY_TEST_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}/..")

# An object, so that each program which links it has the tests.
add_library(ferry_gpu_tests OBJECT runs_test.cc)
target_compile_options(ferry_gpu_tests PRIVATE -O0)
target_precompile_headers(ferry_gpu_tests REUSE_FROM ferry_test_headers)
target_link_libraries(ferry_gpu_tests PUBLIC ferry_gpu_test_modules ferry_runtime GTest::gmock)
