ferry_test(opencl_test SOURCES opencl_test.cc LIBRARIES ferry_gpu_tests)
