# Generated headers are included as "proto/NAME.pb.h".
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# ferry_proto(LIBRARY NAME dependency...): the messages of NAME.proto.
function(ferry_proto library name)
  set(outputs ${generated}/proto/${name}.pb.cc ${generated}/proto/${name}.pb.h)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --cpp_out=${generated}
            ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto
    DEPENDS ${name}.proto)
  add_library(${library} STATIC ${outputs})
  target_include_directories(${library} SYSTEM PUBLIC ${generated})
  target_link_libraries(${library} PUBLIC ${ARGN})
endfunction()

# The full library is a superset of the lite one, and a process may hold only one of the two.
if(FERRY_PART STREQUAL runtime)
  ferry_proto(ferry_device_proto device protobuf::libprotobuf-lite)
else()
  ferry_proto(ferry_device_proto device protobuf::libprotobuf)
endif()
ferry_proto(ferry_module_proto module ferry_device_proto)
if(FERRY_PART STREQUAL runtime)
  return()
endif()

ferry_proto(ferry_onnx_tensor_proto onnx_tensor protobuf::libprotobuf)
ferry_proto(ferry_service_proto device_service ferry_device_proto ferry_module_proto)
ferry_proto(ferry_worker_proto worker ferry_service_proto)

# gRPC's stubs are apart from the messages, so that only the files that speak it include it.
set(stubs ${generated}/proto/device_service.grpc.pb.cc ${generated}/proto/device_service.grpc.pb.h)
add_custom_command(
  OUTPUT ${stubs}
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --grpc_out=${generated}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
          ${CMAKE_CURRENT_SOURCE_DIR}/device_service.proto
  DEPENDS device_service.proto)
add_library(ferry_service_grpc STATIC ${stubs})
target_link_libraries(ferry_service_grpc PUBLIC ferry_service_proto gRPC::grpc++)
