ferry_test(client_test SOURCES agent_file_test.cc module_cache_test.cc
           LIBRARIES ferry_client ferry_hash)
