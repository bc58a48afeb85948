ferry_test(common_test SOURCES system_test.cc values_test.cc LIBRARIES ferry_hash)
