find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_subdirectory(common)
add_subdirectory(compiler)
add_subdirectory(device_agents)
add_subdirectory(rpc)
add_subdirectory(client)
