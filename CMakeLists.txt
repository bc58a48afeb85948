cmake_minimum_required(VERSION 3.25)
project(TensorFerry VERSION 0.1.0 LANGUAGES C CXX)

option(FERRY_BUILD_TESTS "Build the C++ tests" ON)

include(cmake/toolchain.cmake)
include(cmake/targets.cmake)

find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(Protobuf REQUIRED)

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(compiler)
add_subdirectory(device_agents)
add_subdirectory(rpc)
add_subdirectory(client)

if(FERRY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
