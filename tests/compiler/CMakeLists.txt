ferry_test(ir_test
  SOURCES
    graph/graph_test.cc
    graph/text_test.cc
    loop/evaluate_test.cc
    loop/index_test.cc
    loop/math_test.cc
    loop/print_test.cc
    ops/ops_test.cc
  LIBRARIES ferry_ir)

ferry_test(compiler_test
  SOURCES
    compile_test.cc
    passes/passes_test.cc
  LIBRARIES ferry_differential)
