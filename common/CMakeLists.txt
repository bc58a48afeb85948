if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(cpu_identity cpu_identity_x86.cc)
else()
  set(cpu_identity cpu_identity_hwcap.cc)
endif()

ferry_library(ferry_common
  SOURCES
    bytes.cc
    cache_root.cc
    cores.cc
    ${cpu_identity}
    cpu_models.cc
    dtype.cc
    file.cc
    host_cpu.cc
    host_limits.cc
    module_file.cc
    routines.cc
    size.cc
    size_text.cc
    system_file.cc
    temporary_folder.cc
    tensor.cc
    text.cc
    version.cc
  PUBLIC ferry_device_proto ferry_module_proto absl::statusor absl::str_format absl::strings
         absl::time)
set_source_files_properties(version.cc PROPERTIES
                            COMPILE_DEFINITIONS FERRY_VERSION="${PROJECT_VERSION}")

if(FERRY_PART STREQUAL runtime)
  ferry_library(ferry_hash SOURCES hash_libmd.cc verify_blobs.cc PUBLIC ferry_common PRIVATE md)
  return()
endif()
ferry_library(ferry_hash SOURCES hash.cc verify_blobs.cc PUBLIC ferry_common PRIVATE OpenSSL::Crypto)

# Tensors in users' files, and on their command lines.
ferry_library(ferry_arrays
  SOURCES
    arrays/conversion.cc
    arrays/external_data.cc
    arrays/feeds.cc
    arrays/input_files.cc
    arrays/npy.cc
    arrays/npz.cc
    arrays/output_files.cc
    arrays/stored_tensor.cc
    arrays/tensor_file.cc
    arrays/wire.cc
  PUBLIC ferry_common
  PRIVATE ferry_hash ferry_onnx_tensor_proto libzip::zip)
ferry_hot_sources(arrays/npy.cc)
