// What the importer can tell, when compiling, of the contents of a growing graph's values.
//
// Exported models compute shapes as data: Shape, Gather, Concat, Reshape. Operators import those
// nodes like any others, and this follows along, so that the shape that reaches the Reshape is a
// list of size expressions. The nodes that computed it are then dead.

#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/onnx/size_arithmetic.h"

namespace ferry::onnx_import {

class KnownValues {
 public:
  // An element of a value, by its row-major offset.
  using Place = std::pair<Value, int64_t>;

  // No node may be removed from the graph while this is in use.
  explicit KnownValues(Graph& graph) : graph_(graph) {}

  // The contents of a value that depends on constants alone. They are computed on demand.
  std::optional<Tensor> Constant(Value value);

  // The elements, in row-major order, of an integer or bool value that depends only on constants
  // and sizes.
  std::optional<std::vector<Size>> Elements(Value value);

  std::optional<Size> Element(const Place& place);
  // Follows an integer back through the operators that only move or widen it, until it is known.
  Place Trace(Place place);

  bool IsConstant(Value value);
  // Whether kernels can make the value from constants and sizes alone.
  bool NeedsNoData(Value value);

  // A constant in place of a value that is drawn from sizes but depends on no symbol, such as one
  // fixed dimension of a shape. Any other value is returned as it is.
  Value Settle(Value value);

  bool NeverNegative(const Size& size);

 private:
  struct Knowledge {
    bool is_constant = false;
    std::vector<Tensor> results;  // Of a constant node, once they have been asked for.
    std::optional<std::vector<Size>> elements;  // Of a node that is not constant.
    bool needs_no_data = false;
  };

  // Studies the nodes that were added since the last call.
  void CatchUp();
  Knowledge Study(const Node& node);
  std::optional<std::vector<Size>> Fold(const Node& node);
  std::optional<std::vector<Size>> ElementsOfStudied(Value value);
  const Tensor& Evaluate(Value value);

  Graph& graph_;
  std::vector<Knowledge> nodes_;  // By id.
  SizeArithmetic arithmetic_;
};

}  // namespace ferry::onnx_import
