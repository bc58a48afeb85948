ferry_library(ferry_agent
  SOURCES
    agent.cc
    channel.cc
    confine/confine.cc
    confine/files.cc
    confine/inheritance.cc
    confine/system_calls.cc
    data_folder.cc
    device_queue.cc
    hub_finder.cc
    membership.cc
    session.cc
    spawner.cc
    worker.cc
  PUBLIC ferry_rpc ferry_runtime ferry_worker_proto absl::cleanup
  PRIVATE PkgConfig::libseccomp)

add_executable(ferry-agent flags.cc main.cc run_module.cc)
target_link_libraries(ferry-agent PRIVATE ferry_agent ferry_arrays CLI11::CLI11)
target_precompile_headers(ferry-agent REUSE_FROM ferry_headers)
# Parsing flags takes no time, and optimising CLI11 takes a lot.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

if(NOT SKBUILD AND NOT FERRY_PART)
  install(TARGETS ferry-agent)
endif()
