ferry_library(ferry_rpc
  SOURCES
    access.cc
    address.cc
    blob_cache.cc
    blob_transfer.cc
    client_session.cc
    connection.cc
    daemon.cc
    file_hasher.cc
    listener.cc
    protocol.cc
    rate_limit.cc
    remote.cc
    remote_history.cc
    secrets.cc
    server_session.cc
    stash.cc
    tls.cc
  PUBLIC ferry_common ferry_hash ferry_hub_proto ferry_service_proto ferry_token_proto
         Threads::Threads
  PRIVATE absl::cleanup ferry_runtime ferry_service_grpc ferry_token_grpc OpenSSL::Crypto)

if(NOT FERRY_PART STREQUAL agent)
  # What a hub and its clients share of serving.
  ferry_library(ferry_rpc_serving
    SOURCES inference_tensors.cc model_version.cc
    PUBLIC ferry_arrays ferry_inference_proto ferry_model_proto ferry_rpc
    PRIVATE ferry_runtime)
endif()
