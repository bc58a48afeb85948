# The ONNX importer.
find_package(ONNX CONFIG REQUIRED)

ferry_library(ferry_onnx
  SOURCES
    expand.cc
    importer.cc
    interface.cc
    known_values.cc
    model.cc
    node_order.cc
    node_reader.cc
    operators.cc
    ops/constant.cc
    ops/contraction.cc
    ops/elementwise.cc
    ops/ferry.cc
    ops/indexing.cc
    ops/normalization.cc
    ops/reduction.cc
    ops/shape.cc
    ops/window.cc
    size_arithmetic.cc
    support.cc
  PUBLIC ferry_ir
  PRIVATE ferry_arrays onnx_proto)
