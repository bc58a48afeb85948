add_library(ferry_test_kernels MODULE test_kernels.cc)
target_compile_options(ferry_test_kernels PRIVATE -ffreestanding -fno-sanitize=all)
target_link_options(ferry_test_kernels PRIVATE -nostdlib LINKER:--no-undefined)

ferry_library(ferry_test_modules SOURCES test_modules.cc PUBLIC ferry_common PRIVATE ferry_hash)
target_compile_definitions(ferry_test_modules
                           PRIVATE FERRY_TEST_KERNELS="$<TARGET_FILE:ferry_test_kernels>")
add_dependencies(ferry_test_modules ferry_test_kernels)

ferry_test(runtime_test SOURCES bench_test.cc cpu_test.cc runtime_test.cc
           LIBRARIES ferry_hash ferry_runtime ferry_test_modules)

ferry_test(c_api_test SOURCES c_api_test.cc LIBRARIES ferry_c_api ferry_differential)

add_subdirectory(agent)
add_subdirectory(cuda)
add_subdirectory(gpu)
add_subdirectory(opencl)
add_subdirectory(vulkan)
