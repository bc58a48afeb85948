ferry_library(ferry_rpc
  SOURCES
    address.cc
    blob_cache.cc
    connection.cc
    listener.cc
    protocol.cc
    remote.cc
  PUBLIC ferry_common ferry_hash ferry_service_proto Threads::Threads
  PRIVATE ferry_service_grpc)
