find_package(SQLite3 REQUIRED)
pkg_check_modules(libpq REQUIRED IMPORTED_TARGET libpq)

# Apart from the rest, as a client with no hub keeps its own history in it.
ferry_library(ferry_store
  SOURCES
    store/modules.cc
    store/schema.cc
    store/sqlite.cc
    store/stored_agents.cc
    store/stored_history.cc
    store/stored_profiles.cc
    store/stored_tokens.cc
  PUBLIC ferry_rpc
  PRIVATE absl::cleanup SQLite::SQLite3)

ferry_library(ferry_postgres
  SOURCES store/postgres.cc
  PUBLIC ferry_store
  PRIVATE absl::cleanup PkgConfig::libpq)

# The hub's parts that speak neither gRPC nor HTTP.
ferry_library(ferry_hub
  SOURCES
    activity.cc
    fleet.cc
    serving/catalogue.cc
    serving/deployment.cc
    serving/independence.cc
    serving/infer.cc
    serving/metadata.cc
    serving/publisher.cc
    serving/release.cc
    serving/replica.cc
    serving/request_queue.cc
    serving/rows.cc
    store/stored_models.cc
  PUBLIC ferry_rpc_serving ferry_runtime ferry_store
  PRIVATE absl::cleanup)

add_executable(ferry-server
  authority.cc
  flags.cc
  hub_service.cc
  inference_service.cc
  main.cc
  model_service.cc
  relay.cc
  setup.cc
  standard_services.cc)
target_link_libraries(ferry-server PRIVATE
  ferry_health_grpc ferry_hub ferry_hub_grpc ferry_inference_grpc ferry_model_grpc ferry_postgres
  ferry_reflection_alpha_grpc ferry_reflection_grpc ferry_service_descriptors
  absl::cleanup CLI11::CLI11 OpenSSL::Crypto)
target_precompile_headers(ferry-server REUSE_FROM ferry_headers)
# Parsing flags takes no time, and optimising CLI11 takes a lot.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
add_subdirectory(http)

if(NOT SKBUILD)
  install(TARGETS ferry-server)
endif()
