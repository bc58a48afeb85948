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
ferry_proto(ferry_token_proto token_service ferry_service_proto)
ferry_proto(ferry_profile_proto profile ferry_device_proto)
ferry_proto(ferry_hub_proto hub_service ferry_service_proto ferry_profile_proto)
ferry_proto(ferry_worker_proto worker ferry_service_proto)

ferry_library(ferry_bounded_parse SOURCES bounded_parse.cc
              PUBLIC gRPC::grpc++ protobuf::libprotobuf PRIVATE ZLIB::ZLIB)

# ferry_grpc(LIBRARY NAME MESSAGES): the server's side of the services of NAME.proto. It is apart from
# the messages, so that only the files that speak gRPC include it.
function(ferry_grpc library name messages)
  set(outputs ${generated}/proto/${name}.grpc.pb.cc ${generated}/proto/${name}.grpc.pb.h)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --grpc_out=${generated}
            --grpc_opt=additional_header_includes=proto/bounded_parse.h
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
            ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto
    DEPENDS ${name}.proto)
  add_library(${library} STATIC ${outputs})
  target_link_libraries(${library} PUBLIC ${messages} ferry_bounded_parse)
endfunction()

ferry_grpc(ferry_service_grpc device_service ferry_service_proto)
ferry_grpc(ferry_token_grpc token_service ferry_token_proto)
if(FERRY_PART STREQUAL agent)
  return()
endif()

ferry_proto(ferry_health_proto health protobuf::libprotobuf)
ferry_proto(ferry_reflection_proto reflection protobuf::libprotobuf)
ferry_proto(ferry_reflection_alpha_proto reflection_alpha ferry_reflection_proto)
ferry_proto(ferry_inference_proto inference protobuf::libprotobuf)
ferry_proto(ferry_model_proto model_service ferry_service_proto)
ferry_grpc(ferry_inference_grpc inference ferry_inference_proto)
ferry_grpc(ferry_model_grpc model_service ferry_model_proto)
ferry_grpc(ferry_hub_grpc hub_service ferry_hub_proto)
ferry_grpc(ferry_health_grpc health ferry_health_proto)
ferry_grpc(ferry_reflection_grpc reflection ferry_reflection_proto)
ferry_grpc(ferry_reflection_alpha_grpc reflection_alpha ferry_reflection_alpha_proto)

# What reflection tells of the hub's services, as lite messages carry no description of themselves.
set(served device_service token_service hub_service model_service inference health reflection
           reflection_alpha)
list(TRANSFORM served REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/\\0.proto")
add_custom_command(
  OUTPUT ${generated}/services.pb
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --include_imports
          --descriptor_set_out=${generated}/services.pb ${served}
  DEPENDS ${served} device.proto module.proto profile.proto)
ferry_embed(ferry_service_descriptors ServiceDescriptors ${generated}/services.pb)
