find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

ferry_precompile(ferry_test_headers <random> <gmock/gmock.h>)
target_compile_options(ferry_test_headers PRIVATE -O0)
target_link_libraries(ferry_test_headers PRIVATE GTest::gmock)

add_subdirectory(common)
add_subdirectory(compiler)
add_subdirectory(device_agents)
add_subdirectory(backends)
add_subdirectory(rpc)
add_subdirectory(client)
add_subdirectory(fuzz)
