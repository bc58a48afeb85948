find_package(nlohmann_json CONFIG REQUIRED)
# libzip's own CMake package fails where its command-line tools are not installed.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)

ferry_library(ferry_client
  SOURCES
    build_id.cc
    feeds.cc
    fleet.cc
    json.cc
    manifest_summary.cc
    model.cc
    module_cache.cc
    npy.cc
    npz.cc
    session.cc
  PUBLIC ferry_compiler ferry_rpc ferry_runtime
  PRIVATE ferry_hash nlohmann_json::nlohmann_json PkgConfig::libzip)
# The cache of compiled modules tells builds of the compiler apart by this id.
target_link_options(ferry_client INTERFACE LINKER:--build-id)
ferry_hot_sources(npy.cc)

add_subdirectory(cli)
add_subdirectory(python)
