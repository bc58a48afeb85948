find_package(SQLite3 REQUIRED)

# Apart from the rest, as a client with no hub keeps its own history in it.
ferry_library(ferry_store
  SOURCES
    store/modules.cc
    store/schema.cc
    store/sqlite.cc
    store/stored_agents.cc
    store/stored_history.cc
    store/stored_tokens.cc
  PUBLIC ferry_rpc
  PRIVATE absl::cleanup SQLite::SQLite3)

add_executable(ferry-server
  activity.cc
  authority.cc
  flags.cc
  fleet.cc
  hub_service.cc
  main.cc
  relay.cc
  setup.cc
  standard_services.cc)
target_link_libraries(ferry-server PRIVATE
  ferry_health_grpc ferry_hub_grpc ferry_reflection_alpha_grpc ferry_reflection_grpc ferry_runtime
  ferry_service_descriptors ferry_store absl::cleanup CLI11::CLI11 OpenSSL::Crypto)
target_precompile_headers(ferry-server REUSE_FROM ferry_headers)
# Parsing flags takes no time, and optimising CLI11 takes a lot.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
add_subdirectory(http)

if(NOT SKBUILD)
  install(TARGETS ferry-server)
endif()
