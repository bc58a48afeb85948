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
ferry_proto(ferry_device_proto device protobuf::libprotobuf)
ferry_proto(ferry_module_proto module protobuf::libprotobuf)
