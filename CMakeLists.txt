cmake_minimum_required(VERSION 3.25)
project(TensorFerry VERSION 0.1.0 LANGUAGES C CXX)

option(FERRY_BUILD_TESTS "Build the C++ tests" ON)
set(FERRY_PART "" CACHE STRING "Build only the 'agent' or the 'runtime', for a device")

include(cmake/toolchain.cmake)
find_package(Threads REQUIRED)
if(FERRY_PART)
  include(cmake/device/${FERRY_PART}.cmake)
  return()
endif()

include(cmake/host_libraries.cmake)
include(cmake/targets.cmake)

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(compiler)
add_subdirectory(device_agents)
add_subdirectory(rpc)
add_subdirectory(server)
add_subdirectory(client)

if(FERRY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(benchmarks)
  add_subdirectory(tests)
endif()
