ferry_test(ir_test
  SOURCES
    loop/math_test.cc
  LIBRARIES ferry_ir)
