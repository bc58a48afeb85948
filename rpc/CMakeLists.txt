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
    remote.cc
    remote_history.cc
    secrets.cc
    server_session.cc
    tls.cc
  PUBLIC ferry_common ferry_hash ferry_hub_proto ferry_service_proto ferry_token_proto
         Threads::Threads
  PRIVATE absl::cleanup ferry_runtime ferry_service_grpc ferry_token_grpc OpenSSL::Crypto)
