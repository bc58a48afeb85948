# The ONNX importer.
find_package(ONNX CONFIG REQUIRED)

ferry_library(ferry_onnx
  SOURCES
    expand.cc
    functions.cc
    graph_importer.cc
    importer.cc
    interface.cc
    known_values.cc
    loops.cc
    model.cc
    node_order.cc
    node_reader.cc
    operators.cc
    ops/activation.cc
    ops/attention.cc
    ops/constant.cc
    ops/contraction.cc
    ops/control.cc
    ops/einsum.cc
    ops/elementwise.cc
    ops/ferry.cc
    ops/fourier.cc
    ops/indexing.cc
    ops/loss.cc
    ops/microsoft/fused_layers.cc
    ops/microsoft/group_query.cc
    ops/microsoft/quantised.cc
    ops/microsoft/transformer.cc
    ops/normalization.cc
    ops/quantisation.cc
    ops/random.cc
    ops/recurrent.cc
    ops/reduction.cc
    ops/resize.cc
    ops/sampling.cc
    ops/scatter.cc
    ops/selection.cc
    ops/sequence.cc
    ops/shape.cc
    ops/signal.cc
    ops/slice.cc
    ops/trigonometry.cc
    ops/window.cc
    scope.cc
    size_arithmetic.cc
    support.cc
  PUBLIC ferry_ir
  PRIVATE ferry_arrays onnx_proto)
