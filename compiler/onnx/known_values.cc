#include "compiler/onnx/known_values.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "common/status.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/interpreter.h"
#include "compiler/ops/registry.h"

namespace ferry::onnx_import {
namespace {

using Sizes = std::vector<Size>;

// Larger tensors are data, not shapes or lists of pads.
constexpr int64_t kMaxElements = 256;
// The longest text of an element. Without a limit, repeated arithmetic could grow one
// exponentially.
constexpr size_t kMaxLength = 1000;

bool IsSmall(Value value) {
  return ConstantDims(value.shape()) && Product(value.shape()).offset() <= kMaxElements;
}

bool HoldsSizes(DType dtype) {
  return dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kBool;
}

bool HasSymbols(const Node& node) {
  for (const auto& [name, attr] : node.attrs) {
    if (attr.kind() == AttrKind::kSize && !std::get<Size>(attr).constant()) return true;
    if (attr.kind() == AttrKind::kSizes && !ConstantDims(std::get<Sizes>(attr))) return true;
  }
  return false;
}

// A tensor whose elements are size expressions.
struct SizeTensor {
  Dims dims;
  Sizes elements;
};

// Applies an operator that only moves the elements of `data`, by interpreting it on their numbers.
// `indices` is its last input, if it takes one.
Sizes Move(const OpDef& op, const Attrs& attrs, const std::vector<SizeTensor>& data,
           const std::optional<Tensor>& indices = std::nullopt) {
  Sizes numbered;
  std::vector<Tensor> tensors;
  for (const SizeTensor& input : data) {
    Tensor& numbers = tensors.emplace_back(DType::kInt64, input.dims);
    for (int64_t i = 0; i < numbers.elements(); ++i) {
      numbers.SetInt(i, std::ssize(numbered));
      numbered.push_back(input.elements[i]);
    }
  }
  if (indices) tensors.push_back(*indices);
  Graph scratch;
  Values inputs;
  for (const Tensor& tensor : tensors) inputs.push_back(scratch.AddConstant(tensor));
  const Tensor numbers = EvaluateNode(scratch.AddNode(op, inputs, attrs), tensors).front();
  Sizes moved;
  for (const int64_t number : numbers.As<int64_t>()) moved.push_back(numbered[number]);
  return moved;
}

std::optional<Sizes> FoldElementwise(const Node& node, std::vector<SizeTensor> inputs,
                                     SizeArithmetic& arithmetic) {
  const TensorType& type = node.types.front();
  for (SizeTensor& input : inputs) {
    if (ToShape(input.dims) == type.shape) continue;
    input.elements = Move(GetOp("broadcast_to"), {{"shape", type.shape}}, {input});
  }
  Sizes results;
  for (size_t i = 0; i < inputs.front().elements.size(); ++i) {
    Sizes operands;
    for (const SizeTensor& input : inputs) operands.push_back(input.elements[i]);
    const std::optional<Size> result = arithmetic.Apply(node.op->name, type.dtype, operands);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

// The elements of a node's result, given those of its inputs.
std::optional<Sizes> FoldNode(const Node& node, std::vector<SizeTensor> inputs,
                              SizeArithmetic& arithmetic) {
  if (node.Is("reshape")) return inputs[0].elements;
  if (node.Is("slice") || node.Is("concat") || node.Is("transpose") || node.Is("broadcast_to")) {
    return Move(*node.op, node.attrs, inputs);
  }
  if (node.Is("gather") || node.Is("gather_elements")) {
    const std::optional<Dims> indices = ConstantDims(inputs[1].elements);
    if (!indices) return std::nullopt;
    return Move(*node.op, node.attrs, {inputs[0]},
                Tensor::FromInts(DType::kInt64, inputs[1].dims, *indices));
  }
  if (node.Is("reduce_prod") && Product(node.result().shape()) == 1) {
    return Sizes{Product(inputs[0].elements)};
  }
  if (node.Is("reduce_sum") && Product(node.result().shape()) == 1) {
    return Sizes{std::accumulate(inputs[0].elements.begin(), inputs[0].elements.end(), Size())};
  }
  if (node.op->pattern > Fusion::kBroadcast) return std::nullopt;
  return FoldElementwise(node, std::move(inputs), arithmetic);
}

// The element that this one is a copy of.
std::optional<KnownValues::Place> SourceOf(const KnownValues::Place& place) {
  const Node& node = place.first.node();
  int64_t index = place.second;
  const bool widens = node.Is("cast") && place.first.dtype() == DType::kInt64 &&
                      node.inputs[0].dtype() == DType::kInt32;
  if (node.Is("reshape") || widens) return {{node.inputs[0], index}};
  if (HasSymbols(node)) return std::nullopt;
  if ((node.Is("slice") || node.Is("transpose")) && IsSmall(node.inputs[0])) {
    const Shape& shape = node.inputs[0].shape();
    Dims offsets(Product(shape).offset());
    std::iota(offsets.begin(), offsets.end(), 0);
    const Sizes moved =
        Move(*node.op, node.attrs, {{ConstantDims(shape).value(), ToShape(offsets)}});
    return {{node.inputs[0], moved.at(index).offset()}};
  }
  if (!node.Is("concat") || place.first.rank() != 1) return std::nullopt;
  for (const Value& part : node.inputs) {
    if (!IsSmall(part)) break;
    if (index < part.shape()[0].offset()) return {{part, index}};
    index -= part.shape()[0].offset();
  }
  return std::nullopt;
}

// Sizes do not wrap as an int32 does.
void RequireInt32(Graph& graph, const Size& size) {
  using Limits = std::numeric_limits<int32_t>;
  const std::string reason = "the size " + ToString(size) + " does not fit in an int32";
  graph.Require({Limits::min(), Check::Relation::kAtMost, size, reason});
  graph.Require({size, Check::Relation::kAtMost, Limits::max(), reason});
}

}  // namespace

std::optional<Tensor> KnownValues::Constant(Value value) {
  CatchUp();
  if (!nodes_[value.node().id].is_constant) return std::nullopt;
  return Evaluate(value);
}

std::optional<Sizes> KnownValues::Elements(Value value) {
  CatchUp();
  return ElementsOfStudied(value);
}

std::optional<Size> KnownValues::Element(const Place& place) {
  const std::optional<Sizes> elements = Elements(place.first);
  return elements ? std::optional(elements->at(place.second)) : std::nullopt;
}

KnownValues::Place KnownValues::Trace(Place place) {
  CatchUp();
  while (true) {
    const Knowledge& knowledge = nodes_[place.first.node().id];
    if (knowledge.is_constant || knowledge.elements) return place;
    const std::optional<Place> source = SourceOf(place);
    if (!source || !IsSmall(source->first)) return place;
    place = *source;
  }
}

bool KnownValues::IsConstant(Value value) {
  CatchUp();
  return nodes_[value.node().id].is_constant;
}

bool KnownValues::NeedsNoData(Value value) {
  CatchUp();
  return nodes_[value.node().id].needs_no_data;
}

Value KnownValues::Settle(Value value) {
  CatchUp();
  const std::optional<Sizes>& elements = nodes_[value.node().id].elements;
  const std::optional<Dims> numbers = elements ? ConstantDims(*elements) : std::nullopt;
  if (!numbers) return value;
  return graph_.AddConstant(
      Tensor::FromInts(value.dtype(), ConstantDims(value.shape()).value(), *numbers));
}

bool KnownValues::NeverNegative(const Size& size) {
  CatchUp();
  return arithmetic_.NeverNegative(size);
}

void KnownValues::CatchUp() {
  while (nodes_.size() < graph_.nodes().size()) {
    const Node& node = *graph_.nodes()[nodes_.size()];
    Knowledge knowledge = Study(node);
    knowledge.needs_no_data = node.op->runner == OpDef::Runner::kKernel && !node.Is("input") &&
                              std::ranges::all_of(node.inputs, [&](Value v) {
                                return !v || nodes_[v.node().id].needs_no_data;
                              });
    nodes_.push_back(std::move(knowledge));
  }
}

KnownValues::Knowledge KnownValues::Study(const Node& node) {
  for (const TensorType& type : node.types) {
    for (const Size& size : type.shape) arithmetic_.NoteNeverNegative(size);
  }
  if (const Tensor* tensor = node.result().constant()) return {true, {*tensor}};
  if (node.Is("sizes")) return {.elements = Call(node).Sizes("values")};
  if (node.Is("input") || !node.regions.empty() || HasSymbols(node)) return {};
  const auto is_constant = [&](Value v) { return !v || nodes_[v.node().id].is_constant; };
  if (std::ranges::all_of(node.inputs, is_constant)) return {.is_constant = true};
  // What cannot be folded, as when a size overflows or an index is bad, is left to the run.
  return {.elements = Catch([&] { return Fold(node); }).value_or(std::nullopt)};
}

std::optional<Sizes> KnownValues::Fold(const Node& node) {
  const auto is_known = [&](Value v) {
    return v && (nodes_[v.node().id].is_constant || nodes_[v.node().id].elements) && IsSmall(v);
  };
  const Value result = node.result();
  if (!HoldsSizes(result.dtype()) || !std::ranges::all_of(node.inputs, is_known) ||
      !IsSmall(result)) {
    return std::nullopt;
  }
  std::vector<SizeTensor> inputs;
  for (const Value& input : node.inputs) {
    std::optional<Sizes> elements = ElementsOfStudied(input);
    if (!elements) return std::nullopt;
    inputs.push_back({ConstantDims(input.shape()).value(), *std::move(elements)});
  }
  std::optional<Sizes> elements = FoldNode(node, std::move(inputs), arithmetic_);
  for (const Size& element : elements.value_or(Sizes())) {
    if (ToString(element).size() > kMaxLength) return std::nullopt;
    if (result.dtype() == DType::kInt32) RequireInt32(graph_, element);
  }
  return elements;
}

std::optional<Sizes> KnownValues::ElementsOfStudied(Value value) {
  if (!nodes_[value.node().id].is_constant) return nodes_[value.node().id].elements;
  if (IsFloat(value.dtype())) return std::nullopt;
  const Tensor& tensor = Evaluate(value);
  Sizes elements;
  for (int64_t i = 0; i < tensor.elements(); ++i) elements.emplace_back(tensor.IntAt(i));
  return elements;
}

const Tensor& KnownValues::Evaluate(Value value) {
  std::vector<const Node*> stack = {&value.node()};
  const auto results = [&](const Node& node) -> auto& { return nodes_[node.id].results; };
  while (!stack.empty()) {
    const Node& node = *stack.back();
    const size_t depth = stack.size();
    for (const Value& input : node.inputs) {
      if (input && results(input.node()).empty()) stack.push_back(&input.node());
    }
    if (stack.size() > depth) continue;
    stack.pop_back();
    if (!results(node).empty()) continue;
    std::vector<Tensor> inputs;
    for (const Value& input : node.inputs) {
      inputs.push_back(input ? results(input.node())[input.index()] : Tensor());
    }
    results(node) = EvaluateNode(node, inputs);
  }
  return results(value.node())[value.index()];
}

}  // namespace ferry::onnx_import
