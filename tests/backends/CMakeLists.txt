ferry_library(ferry_differential
  SOURCES board.cc differential.cc
  PUBLIC ferry_code_checks ferry_compiler ferry_rpc ferry_runtime GTest::gtest)

ferry_test(backend_test
  SOURCES
    backend.cc
    chains_test.cc
    configs_test.cc
    integers_test.cc
    kernels_test.cc
    limits_test.cc
    operators_test.cc
    random_graph.cc
    random_graph_test.cc
  LIBRARIES ferry_differential ferry_fake_cuda ferry_ptx_machine ferry_vulkan_validation)
set_property(SOURCE backend.cc PROPERTY COMPILE_DEFINITIONS
  FERRY_POCL_CACHE="${CMAKE_CURRENT_BINARY_DIR}/pocl-cache")

# Vulkan's part of the suite runs again on a second driver, and its largest tensors on a device that
# has only what Vulkan guarantees.
find_file(SWIFTSHADER vk_swiftshader_icd.json PATHS /usr/lib/chromium)
if(SWIFTSHADER)
  add_test(NAME BackendsOnSwiftShader COMMAND backend_test --gtest_filter=*/vulkan)
  set_tests_properties(BackendsOnSwiftShader PROPERTIES
                       ENVIRONMENT VK_ICD_FILENAMES=${SWIFTSHADER} COST 100)
elseif(DEFINED ENV{CI})
  message(FATAL_ERROR "CI must have SwiftShader")
else()
  message(NOTICE "SwiftShader is not installed, so the suite will not run on it")
endif()
add_test(NAME BackendsAtVulkansFloor
         COMMAND backend_test --gtest_filter=GpuBackend.*/vulkan:VulkanBackend.*ABinding/vulkan)
set_tests_properties(BackendsAtVulkansFloor PROPERTIES ENVIRONMENT FERRY_VULKAN_LIMITS=floor)
