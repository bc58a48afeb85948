ferry_test(client_test
  SOURCES
    agent_file_test.cc
    bench_reports_test.cc
    bench_verdicts_test.cc
    check_test.cc
    compare_test.cc
    module_cache_test.cc
  LIBRARIES ferry_client ferry_hash)
