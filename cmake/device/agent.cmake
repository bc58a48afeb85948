# The one-file agent. All but glibc is linked statically, from the packages that are unpacked in
# FERRY_SYSROOT.

include(cmake/device/shared.cmake)
ferry_host_tool(gRPC::grpc_cpp_plugin grpc_cpp_plugin)

set(headers ${FERRY_SYSROOT}/usr/include)
set(archives ${FERRY_SYSROOT}/usr/lib/${FERRY_TRIPLE})
include_directories(SYSTEM ${headers} ${headers}/${FERRY_TRIPLE})

file(GLOB libraries ${archives}/libabsl_*.a)
foreach(name grpc++ grpc gpr address_sorting upb protobuf re2 cares ssl crypto seccomp z)
  list(APPEND libraries ${archives}/lib${name}.a)
endforeach()
list(JOIN libraries " " libraries)
set(CMAKE_CXX_STANDARD_LIBRARIES "-Wl,--start-group ${libraries} -Wl,--end-group")
foreach(name absl::cleanup absl::statusor absl::str_format absl::strings absl::time CLI11::CLI11
             gRPC::grpc++ OpenSSL::Crypto PkgConfig::libseccomp protobuf::libprotobuf)
  add_library(${name} INTERFACE IMPORTED)
endforeach()

# Debian has no static libzip.
set(ZLIB_INCLUDE_DIR ${headers})
set(ZLIB_LIBRARY ${archives}/libz.a)
find_package(ZLIB REQUIRED)
foreach(option ENABLE_BZIP2 ENABLE_COMMONCRYPTO ENABLE_GNUTLS ENABLE_LZMA ENABLE_MBEDTLS
               ENABLE_OPENSSL ENABLE_WINDOWS_CRYPTO ENABLE_ZSTD BUILD_DOC BUILD_EXAMPLES BUILD_REGRESS
               BUILD_TOOLS LIBZIP_DO_INSTALL)
  set(${option} OFF)
endforeach()
add_subdirectory(${FERRY_SOURCES}/libzip libzip EXCLUDE_FROM_ALL SYSTEM)
target_compile_options(zip PRIVATE -w)

include(cmake/targets.cmake)
foreach(folder proto common device_agents rpc)
  add_subdirectory(${folder} EXCLUDE_FROM_ALL)
endforeach()
set_target_properties(ferry-agent PROPERTIES EXCLUDE_FROM_ALL OFF)
target_sources(ferry-agent PRIVATE device_agents/agent/old_glibc.cc)
# A GPU's driver must not bind to the agent's own copies of libraries.
target_link_options(ferry-agent PRIVATE -s -static-libgcc -static-libstdc++
                    LINKER:--gc-sections,--as-needed,--exclude-libs,ALL,-z,max-page-size=65536)
ferry_install_checked(${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/ferry-agent . 20000000)
