find_program(GLSLANG glslangValidator REQUIRED)
foreach(kernel add count double gather increment roomy wide)
  string(TOUPPER ${kernel} macro)
  add_custom_command(
    OUTPUT ${kernel}.spv
    COMMAND ${GLSLANG} --quiet --target-env vulkan1.1 -D${macro} -o ${kernel}.spv
            ${CMAKE_CURRENT_SOURCE_DIR}/test_shaders.comp
    DEPENDS test_shaders.comp)
  list(APPEND shaders ${kernel}.spv)
endforeach()

add_custom_target(ferry_test_shaders DEPENDS ${shaders})

add_library(ferry_vulkan_validation STATIC validation.cc)
target_compile_options(ferry_vulkan_validation PRIVATE -O0)
target_precompile_headers(ferry_vulkan_validation REUSE_FROM ferry_test_headers)
target_link_libraries(ferry_vulkan_validation PUBLIC ferry_runtime GTest::gmock
                      PRIVATE ${CMAKE_DL_LIBS})

ferry_test(vulkan_test SOURCES limits_test.cc runs_test.cc
           LIBRARIES ferry_volk ferry_gpu_tests ferry_vulkan_validation)
add_dependencies(vulkan_test ferry_test_shaders)
