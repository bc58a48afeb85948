find_package(nlohmann_json CONFIG REQUIRED)

ferry_library(ferry_client
  SOURCES
    build_id.cc
    fleet.cc
    json.cc
    manifest_summary.cc
    model.cc
    module_cache.cc
    op_summary.cc
    session.cc
    session_state.cc
    ssh/agent_file.cc
    ssh/ssh_tunnel.cc
    ssh/subprocess.cc
  PUBLIC ferry_arrays ferry_compiler ferry_rpc ferry_runtime
  PRIVATE ferry_hash nlohmann_json::nlohmann_json)
# The cache of compiled modules tells builds of the compiler apart by this id.
target_link_options(ferry_client INTERFACE LINKER:--build-id)
set_source_files_properties(ssh/agent_file.cc PROPERTIES
                            COMPILE_DEFINITIONS FERRY_DIST="${PROJECT_SOURCE_DIR}/dist")

add_subdirectory(cli)
add_subdirectory(python)
