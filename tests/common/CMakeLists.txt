ferry_test(common_test SOURCES cpu_test.cc feeds_test.cc system_test.cc values_test.cc
           LIBRARIES ferry_arrays ferry_hash)
