# The two intermediate representations, and the operators that join them.
ferry_library(ferry_ir
  SOURCES
    graph/builder.cc
    graph/graph.cc
    graph/interpreter.cc
    graph/op.cc
    graph/rewrite.cc
    graph/specialize.cc
    graph/text_parser.cc
    graph/text_printer.cc
    graph/text_scanner.cc
    graph/verifier.cc
    loop/builder.cc
    loop/cells.cc
    loop/evaluate.cc
    loop/expr.cc
    loop/index.cc
    loop/math.cc
    loop/print.cc
    loop/rewrite.cc
    loop/stmt.cc
    ops/contraction.cc
    ops/elementwise.cc
    ops/movement.cc
    ops/pool.cc
    ops/reduction.cc
    ops/registry.cc
    ops/relations.cc
    ops/structural.cc
    ops/window.cc
  PUBLIC ferry_common)
ferry_hot_sources(loop/cells.cc loop/evaluate.cc)

add_subdirectory(onnx)
