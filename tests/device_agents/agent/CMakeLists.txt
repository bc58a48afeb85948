add_executable(ferry_bench_for_ever bench_for_ever.cc)
set_target_properties(ferry_bench_for_ever PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(ferry_bench_for_ever PRIVATE ferry_rpc ferry_test_modules)

ferry_test(agent_test
  SOURCES calls_test.cc confine_test.cc faults_test.cc gpu_test.cc process.cc program_test.cc
  LIBRARIES ferry_fake_cuda ferry_gpu_test_modules ferry_rpc ferry_runtime ferry_test_modules)
target_compile_definitions(agent_test PRIVATE
  FERRY_AGENT="$<TARGET_FILE:ferry-agent>"
  FERRY_HUB="$<TARGET_FILE:ferry-server>"
  FERRY_BENCH_FOR_EVER="$<TARGET_FILE:ferry_bench_for_ever>")
add_dependencies(agent_test ferry-agent ferry-server ferry_bench_for_ever)
