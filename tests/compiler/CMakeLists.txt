ferry_test(ir_test
  SOURCES
    graph/graph_test.cc
    graph/text_test.cc
    loop/evaluate_test.cc
    loop/index_test.cc
    loop/math_test.cc
    loop/print_test.cc
    ops/ops_test.cc
  LIBRARIES ferry_ir)

# An interpreter of PTX, which stands in for a GPU.
ferry_library(ferry_ptx_machine
  SOURCES codegen/ptx/machine.cc codegen/ptx/operations.cc codegen/ptx/program.cc
  PRIVATE absl::str_format absl::strings)
ferry_hot_sources(codegen/ptx/machine.cc)

find_program(PTXAS ptxas HINTS /usr/local/cuda/bin)
if(NOT PTXAS)
  message(NOTICE "ptxas is not installed, so the tests will not assemble any PTX")
endif()
find_package(SPIRV-Tools CONFIG REQUIRED)
add_library(ferry_code_checks STATIC codegen/code_checks.cc)
target_compile_options(ferry_code_checks PRIVATE -O0)
target_precompile_headers(ferry_code_checks REUSE_FROM ferry_test_headers)
target_link_libraries(ferry_code_checks PUBLIC ferry_common GTest::gmock PRIVATE SPIRV-Tools-static)
set_source_files_properties(codegen/code_checks.cc PROPERTIES
                            COMPILE_DEFINITIONS FERRY_PTXAS="$<$<BOOL:${PTXAS}>:${PTXAS}>")

ferry_test(compiler_test
  SOURCES
    codegen/gpu_code_test.cc
    codegen/ptx/machine_test.cc
    compile_test.cc
    passes/passes_test.cc
    target_test.cc
  LIBRARIES ferry_differential ferry_ptx_machine)
