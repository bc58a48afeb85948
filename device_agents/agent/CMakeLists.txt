add_executable(ferry-agent
  agent.cc
  channel.cc
  confine/confine.cc
  confine/files.cc
  confine/system_calls.cc
  data_folder.cc
  device_queue.cc
  flags.cc
  hub_finder.cc
  main.cc
  membership.cc
  run_module.cc
  session.cc
  spawner.cc
  worker.cc)
target_link_libraries(ferry-agent PRIVATE ferry_arrays ferry_rpc ferry_runtime ferry_worker_proto
                                          absl::cleanup CLI11::CLI11 PkgConfig::libseccomp)
target_precompile_headers(ferry-agent REUSE_FROM ferry_headers)
# Parsing flags takes no time, and optimising CLI11 takes a lot.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
