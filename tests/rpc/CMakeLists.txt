ferry_test(rpc_test SOURCES blob_cache_test.cc link_test.cc rate_limit_test.cc LIBRARIES ferry_rpc)
