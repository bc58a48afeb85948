find_package(OpenSSL REQUIRED)

ferry_library(ferry_common
  SOURCES
    bytes.cc
    cache_root.cc
    dtype.cc
    file.cc
    host_cpu.cc
    host_limits.cc
    module_file.cc
    size.cc
    size_text.cc
    tensor.cc
    version.cc
  PUBLIC ferry_device_proto ferry_module_proto absl::statusor absl::str_format absl::strings
         absl::time)
set_source_files_properties(version.cc PROPERTIES
                            COMPILE_DEFINITIONS FERRY_VERSION="${PROJECT_VERSION}")

# Apart from the rest, so that the runtime needs no OpenSSL.
ferry_library(ferry_hash SOURCES hash.cc verify_blobs.cc PUBLIC ferry_common PRIVATE OpenSSL::Crypto)
