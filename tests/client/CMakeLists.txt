ferry_test(client_test SOURCES feeds_test.cc module_cache_test.cc LIBRARIES ferry_client ferry_hash)
