ferry_library(ferry_runtime
  SOURCES
    cpu/cpu_device.cc
    cpu/huge_pages.cc
    cpu/shared_object.cc
    cpu/thread_pool.cc
    runtime/arena.cc
    runtime/batches.cc
    runtime/bench.cc
    runtime/blocks.cc
    runtime/code_cache.cc
    runtime/control.cc
    runtime/controlled_executable.cc
    runtime/devices.cc
    runtime/hazards.cc
    runtime/host_memory.cc
    runtime/loaded_engine.cc
    runtime/local_executable.cc
    runtime/plan.cc
    runtime/profile.cc
    runtime/program.cc
    runtime/selector.cc
    runtime/sensors.cc
    runtime/signature.cc
    runtime/state.cc
    runtime/statistics.cc
    runtime/variant.cc
    runtime/watchdog.cc
  PUBLIC ferry_common
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
ferry_hot_sources(cpu/thread_pool.cc runtime/arena.cc)

if(FERRY_PART STREQUAL runtime AND NOT FERRY_GPUS)
  set_source_files_properties(runtime/devices.cc PROPERTIES COMPILE_DEFINITIONS FERRY_CPU_ONLY)
else()
  # volk opens the Vulkan loader at run time. It comes as a header and a source file. Its variables
  # have the names of Vulkan's functions, so they must stay hidden from the loader and the drivers.
  find_file(VOLK_SOURCE volk.c PATH_SUFFIXES include REQUIRED)
  cmake_path(GET VOLK_SOURCE PARENT_PATH volk_folder)
  add_library(ferry_volk STATIC ${VOLK_SOURCE})
  set_target_properties(ferry_volk PROPERTIES C_VISIBILITY_PRESET hidden)
  target_compile_options(ferry_volk PRIVATE -O0)
  target_include_directories(ferry_volk SYSTEM PUBLIC ${volk_folder})
  target_link_libraries(ferry_volk PRIVATE ${CMAKE_DL_LIBS})

  # Only the headers: the OpenCL loader is opened at run time too.
  find_path(OPENCL_HEADERS CL/cl.h REQUIRED)

  target_sources(ferry_runtime PRIVATE
    cuda/adapter.cc
    cuda/api.cc
    cuda/context.cc
    cuda/driver.cc
    cuda/recording.cc
    gpu/adapter.cc
    gpu/driver.cc
    gpu/gpu_device.cc
    gpu/library.cc
    gpu/memory_pool.cc
    gpu/placement.cc
    gpu/run_layout.cc
    gpu/staging.cc
    gpu/state_memory.cc
    gpu/support.cc
    gpu/weights.cc
    opencl/adapter.cc
    opencl/api.cc
    opencl/driver.cc
    opencl/kernels.cc
    opencl/recording.cc
    vulkan/adapter.cc
    vulkan/context.cc
    vulkan/driver.cc
    vulkan/memory.cc
    vulkan/pipelines.cc
    vulkan/recording.cc
    vulkan/result.cc
    vulkan/spirv.cc
    vulkan/stopwatch.cc
    vulkan/support.cc)
  target_link_libraries(ferry_runtime PRIVATE ferry_volk)
  target_include_directories(ferry_runtime SYSTEM PUBLIC ${OPENCL_HEADERS})
endif()

find_path(DLPACK_HEADERS dlpack/dlpack.h REQUIRED)
ferry_library(ferry_c_api SOURCES c_api/dlpack.cc c_api/ferry.cc PRIVATE ferry_hash ferry_runtime)
target_include_directories(ferry_c_api SYSTEM PUBLIC ${DLPACK_HEADERS})

# The C API on the system's own libraries. cmake/device/runtime.cmake makes one that needs none.
if(NOT FERRY_PART AND NOT SKBUILD)
  add_library(ferry_shared SHARED $<TARGET_OBJECTS:ferry_c_api>)
  target_link_libraries(ferry_shared PRIVATE ferry_hash ferry_runtime)
  target_link_options(ferry_shared PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(ferry_shared PROPERTIES OUTPUT_NAME ferry SOVERSION 0 LINKER_LANGUAGE CXX)
  install(TARGETS ferry_shared LIBRARY DESTINATION lib)
endif()

if(NOT FERRY_PART STREQUAL runtime)
  add_subdirectory(agent)
endif()
