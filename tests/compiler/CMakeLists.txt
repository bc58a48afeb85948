ferry_test(ir_test
  SOURCES
    graph/text_test.cc
    loop/math_test.cc
  LIBRARIES ferry_ir)
