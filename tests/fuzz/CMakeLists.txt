ferry_library(ferry_fuzz_targets
  SOURCES agent_target.cc fuzzer.cc targets.cc
  PRIVATE ferry_agent ferry_arrays ferry_http_bodies ferry_ir ferry_onnx ferry_test_modules)

ferry_test(replay_test SOURCES replay_test.cc LIBRARIES ferry_common ferry_fuzz_targets)
target_compile_definitions(replay_test
                           PRIVATE FERRY_FUZZ_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/inputs/")

if(FERRY_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer fuzzer.cc)
  target_link_libraries(fuzzer PRIVATE ferry_fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
