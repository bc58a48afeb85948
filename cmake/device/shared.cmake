# What the builds of the one-file agent and of the embedded runtime share. The Makefile sets
# FERRY_SOURCES, where cmake/device/fetch.sh unpacked other projects, and the install prefix.

# 32-bit ARM needs the first for files past 2 GiB, and notes an old change of its ABI without the
# second.
add_compile_definitions(_FILE_OFFSET_BITS=64)
add_compile_options(-Wno-psabi -ffunction-sections -fdata-sections)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POLICY_DEFAULT_CMP0063 NEW)
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
set(BUILD_SHARED_LIBS OFF)
set(CMAKE_INSTALL_MESSAGE LAZY)

# Headers that are the same for every architecture come from the host, as Debian's cross compilers
# also read /usr/include.
list(APPEND CMAKE_INCLUDE_PATH /usr/include)

# ferry_host_tool(TARGET PROGRAM)
function(ferry_host_tool target program)
  find_program(${program}_path ${program} REQUIRED)
  add_executable(${target} IMPORTED)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${${program}_path})
endfunction()
ferry_host_tool(protobuf::protoc protoc)

# ferry_install_checked(FILE FOLDER MOST_BYTES): installs a binary, if it keeps its promises.
function(ferry_install_checked file folder most_bytes)
  install(CODE "execute_process(COMMAND sh ${PROJECT_SOURCE_DIR}/cmake/device/check_binary.sh
                                        ${file} ${most_bytes} COMMAND_ERROR_IS_FATAL ANY)")
  install(PROGRAMS ${file} DESTINATION ${folder})
endfunction()
