# What a test program links in order to use fake_driver.h.
add_library(ferry_fake_cuda INTERFACE)
target_include_directories(ferry_fake_cuda INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(ferry_fake_cuda
                           INTERFACE FERRY_FAKE_CUDA_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/new")
target_link_libraries(ferry_fake_cuda INTERFACE ${CMAKE_DL_LIBS})

add_library(ferry_fake_cuda_objects OBJECT fake_driver.cc test_kernels.cc)
target_include_directories(ferry_fake_cuda_objects PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(ferry_fake_cuda_objects PRIVATE FERRY_FAKE_CUDA_FOLDER="")
target_compile_options(ferry_fake_cuda_objects PRIVATE -O0)
foreach(age new old)
  add_library(ferry_fake_cuda_${age} SHARED $<TARGET_OBJECTS:ferry_fake_cuda_objects>)
  set_target_properties(ferry_fake_cuda_${age} PROPERTIES
                        OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${age})
  add_dependencies(ferry_fake_cuda ferry_fake_cuda_${age})
endforeach()
target_link_options(ferry_fake_cuda_old
                    PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/old_driver.map)

ferry_test(cuda_test SOURCES cuda_test.cc LIBRARIES ferry_fake_cuda ferry_gpu_tests)

# CUDA 12.8 gave the last of the symbols that api.h names.
find_path(CUDA_HEADERS cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_HEADERS)
  file(STRINGS ${CUDA_HEADERS}/cuda.h recent_toolkit REGEX cuEventElapsedTime_v2)
endif()
if(recent_toolkit)
  foreach(view public internal)
    add_library(ferry_cuda_${view}_check OBJECT declarations.cc)
    target_include_directories(ferry_cuda_${view}_check PRIVATE ${PROJECT_SOURCE_DIR})
    target_include_directories(ferry_cuda_${view}_check SYSTEM PRIVATE ${CUDA_HEADERS})
    add_dependencies(cuda_test ferry_cuda_${view}_check)
  endforeach()
  target_compile_definitions(ferry_cuda_internal_check PRIVATE __CUDA_API_VERSION_INTERNAL)
else()
  message(NOTICE "There is no cuda.h of CUDA 12.8 or later, so the declarations of "
                 "device_agents/cuda/api.h are not checked against it.")
endif()
# It runs over millions of elements.
set_source_files_properties(test_kernels.cc PROPERTIES COMPILE_OPTIONS -O2)
