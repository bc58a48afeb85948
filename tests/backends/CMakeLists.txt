ferry_library(ferry_differential
  SOURCES differential.cc
  PUBLIC ferry_compiler ferry_ptxas ferry_runtime GTest::gtest)

ferry_test(backend_test
  SOURCES
    backend.cc
    kernels_test.cc
    limits_test.cc
    random_graph.cc
    random_graph_test.cc
  LIBRARIES ferry_differential ferry_vulkan_validation)
