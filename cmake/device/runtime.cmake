# The embedded runtime. It is linked into one object with its own Abseil, protobuf and libstdc++,
# whose only global symbols are those of ferry.h. So an application links it as plain C, beside any
# versions of those libraries.

option(FERRY_GPUS "Include the GPU back ends" OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-Os -DNDEBUG")
include(cmake/device/shared.cmake)

# RISC-V's cycle counter is an illegal instruction on newer kernels.
add_compile_definitions(ABSL_USE_UNSCALED_CYCLECLOCK=0)
include_directories(SYSTEM ${FERRY_SOURCES}/abseil ${FERRY_SOURCES}/protobuf/src)

# These come as sources: Debian has no position-independent protobuf, and no riscv64 packages.
block()
  string(APPEND CMAKE_CXX_FLAGS " -w")
  set(ABSL_PROPAGATE_CXX_STD ON)
  add_subdirectory(${FERRY_SOURCES}/abseil abseil EXCLUDE_FROM_ALL)
  foreach(option BUILD_PROTOC_BINARIES BUILD_TESTS INSTALL WITH_ZLIB)
    set(protobuf_${option} OFF)
  endforeach()
  add_subdirectory(${FERRY_SOURCES}/protobuf protobuf EXCLUDE_FROM_ALL)
endblock()
file(CONFIGURE OUTPUT libmd/config.h CONTENT "")
add_library(md STATIC ${FERRY_SOURCES}/libmd/src/sha2.c)
target_include_directories(md SYSTEM PUBLIC ${FERRY_SOURCES}/libmd/include
                                     PRIVATE ${PROJECT_BINARY_DIR}/libmd)
target_compile_options(md PRIVATE -O2 -w)
target_compile_definitions(md PRIVATE SHA256_ONLY)

include(cmake/targets.cmake)
foreach(folder proto common device_agents)
  add_subdirectory(${folder} EXCLUDE_FROM_ALL)
endforeach()

set(header ${PROJECT_SOURCE_DIR}/device_agents/c_api/ferry.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(STRINGS ${header} roots REGEX "^FERRY_API ")
list(TRANSFORM roots REPLACE ".* (ferry_[a-z_]+)\\(.*" "LINKER:--undefined=\\1")

# A "program" that is linked with -r is an object file.
add_executable(ferry_whole device_agents/c_api/no_streams.cc)
target_link_options(ferry_whole PRIVATE -r -nostdlib ${roots} LINKER:--force-group-allocation)
target_link_libraries(ferry_whole PRIVATE ferry_c_api)
# RISC-V's linker spoils the frame tables if it drops unused code here, so there the last link must.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL riscv64)
  set(sections ${CMAKE_CURRENT_LIST_DIR}/sections.ld)
  target_link_options(ferry_whole PRIVATE -T${sections} LINKER:--gc-sections)
  set_target_properties(ferry_whole PROPERTIES LINK_DEPENDS ${sections})
endif()
set(CMAKE_CXX_STANDARD_LIBRARIES "-l:libstdc++.a -l:libatomic.a")

set(object ${PROJECT_BINARY_DIR}/ferry.o)
add_custom_command(
  OUTPUT ${object}
  # A "unique" symbol can become local only by way of being weak.
  COMMAND ${CMAKE_OBJCOPY} --wildcard --weaken-symbol=_Z* $<TARGET_FILE:ferry_whole> ${object}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=ferry_* ${object}
  COMMAND ${CMAKE_STRIP} --strip-unneeded --remove-section=.comment ${object}
  DEPENDS ferry_whole
  VERBATIM)
add_library(ferry_static STATIC ${object})
add_library(ferry_shared SHARED ${object})
set_target_properties(ferry_static ferry_shared PROPERTIES OUTPUT_NAME ferry LINKER_LANGUAGE C)
set_target_properties(ferry_shared PROPERTIES SOVERSION 0)
target_link_libraries(ferry_shared PRIVATE m)
target_link_options(ferry_shared PRIVATE -s
                    LINKER:--fatal-warnings,--gc-sections,--no-undefined,-z,max-page-size=65536)

if(FERRY_GPUS)
  set(most_bytes 2500000)
else()
  set(most_bytes 1500000)
endif()
ferry_install_checked(${PROJECT_BINARY_DIR}/libferry.so.0 lib ${most_bytes})
install(FILES ${PROJECT_BINARY_DIR}/libferry.so ${PROJECT_BINARY_DIR}/libferry.a DESTINATION lib)
include(cmake/package.cmake)
install(FILES LICENSE DESTINATION licenses RENAME tensorferry)
foreach(project abseil libmd protobuf)
  install(FILES ${FERRY_SOURCES}/${project}/debian/copyright DESTINATION licenses RENAME ${project})
endforeach()
