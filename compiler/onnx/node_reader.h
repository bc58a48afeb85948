// The view of an ONNX node that each operator's import is written on.
//
// Many arguments were attributes at one opset and became inputs at a later one, so arguments are
// read by name, wherever the operator's row puts them. Everything here throws Error.

#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"
#include "compiler/graph/graph.h"
#include "compiler/onnx/graph_importer.h"
#include "compiler/onnx/model.h"
#include "compiler/onnx/operators.h"

namespace ferry::onnx_import {

class NodeReader {
 public:
  // `inputs` has an entry for each of the node's.
  NodeReader(const ModelNode& node, const Operator& op, Values inputs, GraphImporter& importer);

  // The opset at which the operator took this form.
  int since() const { return op_.row.since; }
  const std::string& name() const { return node_.name; }
  Scope& scope() const { return importer_.scope(); }
  Graph& graph() const { return scope().graph(); }
  KnownValues& known() const { return scope().known(); }

  // Nothing, for an optional input that is left out.
  Value In(size_t position) const {
    return position < inputs_.size() ? inputs_[position] : Value();
  }
  Value Named(std::string_view name) const;
  const Values& inputs() const { return inputs_; }
  // An input for a message: `"images" float32[1,3,224,224]`.
  std::string Describe(size_t position) const;
  // Whether the file holds an input in fewer bits than the byte that it is read as.
  bool IsNarrow(size_t position) const;

  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool Wants(int output) const { return output < output_count() && !node_.outputs[output].empty(); }

  bool Has(std::string_view name) const;

  // Arguments that must be known when compiling. One with no default is required.
  int64_t Int(std::string_view name, std::optional<int64_t> otherwise = std::nullopt);
  bool Flag(std::string_view name, bool otherwise = false) { return Int(name, otherwise) != 0; }
  double Float(std::string_view name, std::optional<double> otherwise = std::nullopt);
  // An attribute that is a float or an integer.
  double Number(std::string_view name);
  const std::string& String(std::string_view name);
  // The first choice is the default.
  std::string Choice(std::string_view name, std::initializer_list<std::string_view> choices);
  DType Type(std::string_view name, std::optional<DType> otherwise = std::nullopt);
  Tensor TensorOf(std::string_view name);
  std::vector<int64_t> Ints(std::string_view name);
  std::vector<double> Floats(std::string_view name);
  std::vector<std::string> Strings(std::string_view name);
  // Axes of a tensor of this rank, counted from the end if negative. Axes() keeps their order.
  int Axis(std::string_view name, int rank, std::optional<int64_t> otherwise = std::nullopt);
  std::vector<int> Axes(std::string_view name, int rank);

  // Integers that may come from data. The run then finds them, and fails if one is negative.
  Size SizeOf(std::string_view name);
  std::vector<Size> Sizes(std::string_view name);
  // A list of `count` sizes, each of which is `fill` by default.
  std::vector<Size> Sizes(std::string_view name, int count, int64_t fill);
  // For lists whose data may be negative: each size that is known, and any of them as an int64
  // scalar.
  std::vector<std::optional<Size>> KnownSizes(std::string_view name);
  Value Integer(std::string_view name, int64_t index);

  const ModelGraph& SubgraphOf(std::string_view name);
  // Adds the nodes of a subgraph to a scope, and returns its outputs.
  Values Import(std::string_view name, Scope& into, const Values& inputs);

  // An attribute or input, as a scalar of the type of `like`. Nothing if it is absent.
  Value Scalar(std::string_view name, Value like);

  // Accepts an attribute that cannot change the result.
  void Ignore(std::string_view name) { Find(name); }
  void RequireAllRead() const;

  void RequireRank(size_t position, int least, int most = kMaxRank) const;
  void RequireFloats(size_t position) const;
  // An input that is left out passes.
  void RequireShape(size_t position, const Shape& shape) const;
  // Requires that an input broadcasts to `shape` without enlarging it.
  void RequireFitsWithin(size_t position, const Shape& shape) const;
  // If only a run can tell, the requirement becomes one of the graph's checks.
  template <typename... Args>
  void RequireEqual(const Size& a, const Size& b, const absl::FormatSpec<Args...>& otherwise,
                    const Args&... args) const {
    graph().Require({a, Check::Relation::kEqual, b, absl::StrFormat(otherwise, args...)});
  }
  template <typename... Args>
  void RequireAtMost(const Size& a, const Size& b, const absl::FormatSpec<Args...>& otherwise,
                     const Args&... args) const {
    graph().Require({a, Check::Relation::kAtMost, b, absl::StrFormat(otherwise, args...)});
  }

 private:
  // Marks the attribute as read. Null if it is absent.
  const Attribute* Find(std::string_view name);
  template <typename T>
  const T& Get(std::string_view name, std::string_view kind);

  const ModelNode& node_;
  const Operator& op_;
  Values inputs_;
  GraphImporter& importer_;
  std::set<std::string_view> read_;
};

// Imports a function of one tensor of floats that takes several steps.
ImportFunction Formula(std::function<Value(NodeReader&, Value x)> function);

}  // namespace ferry::onnx_import
