#include "compiler/onnx/interface.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <string_view>
#include <unordered_set>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "compiler/onnx/support.h"

namespace ferry::onnx_import {
namespace {

bool NamesADimension(const Model& model, const std::string& name) {
  const ModelPort::Dimension dimension = name;
  return std::ranges::any_of(model.inputs, [&](const ModelPort& input) {
    return input.shape && std::ranges::count(*input.shape, dimension) != 0;
  });
}

// Keeps a name apart from those of found symbols.
std::string InputSymbol(const std::string& name) {
  return name.starts_with(kFoundPrefix) ? "_" + name : name;
}

using Names = std::unordered_set<std::string_view>;

// Whether an input is too large or too variable to compile a model for each value of.
bool IsData(const ModelPort& input) {
  constexpr int64_t kMaxElements = 2 * int64_t{kMaxRank};
  int64_t elements = 1;
  for (const ModelPort::Dimension& dimension :
       input.shape.value_or(std::vector<ModelPort::Dimension>(1))) {
    const auto* size = std::get_if<int64_t>(&dimension);
    if (size == nullptr) return true;
    elements = std::min(elements * std::min(*size, kMaxElements + 1), kMaxElements + 1);
  }
  return elements > kMaxElements;
}

// Adds the tensors that are computed from the values of those in `data`.
void FollowData(const Model& model, const ModelGraph& graph, Names& data) {
  for (const ModelNode& node : graph.nodes) {
    bool reads_data = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      reads_data |= !OperatorOf(model, node).InputAt(i)->type_only && data.contains(node.inputs[i]);
    }
    for (const ModelGraph* subgraph : node.subgraphs()) {
      for (const ModelPort& input : subgraph->inputs) data.insert(input.name);
      FollowData(model, *subgraph, data);
      // What a loop gives is taken for data, and what a branch gives may be.
      reads_data |= !subgraph->inputs.empty();
      for (const ModelPort& output : subgraph->outputs) reads_data |= data.contains(output.name);
    }
    if (reads_data) data.insert(node.outputs.begin(), node.outputs.end());
    data.erase("");
  }
}

// Adds the tensors whose values reach, with no data joining them, an argument that is best known
// when compiling.
void FindNeeded(const Model& model, const ModelGraph& graph, const Names& data, Names& needed) {
  for (const ModelNode& node : std::views::reverse(graph.nodes)) {
    const Operator& op = OperatorOf(model, node);
    const bool feeds_one = std::ranges::any_of(
        node.outputs, [&](const std::string& output) { return needed.contains(output); });
    for (const ModelGraph* subgraph : node.subgraphs()) {
      for (const ModelPort& output : subgraph->outputs) {
        if (feeds_one) needed.insert(output.name);
      }
      FindNeeded(model, *subgraph, data, needed);
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Parameter& parameter = *op.InputAt(i);
      const std::string& name = node.inputs[i];
      if (name.empty() || parameter.type_only) continue;
      // An input that is itself such an argument is a list, whatever length it declares.
      const bool is_list =
          parameter.needs_value && std::ranges::count(model.inputs, name, &ModelPort::name) != 0;
      if (is_list || ((parameter.needs_value || feeds_one) && !data.contains(name)))
        needed.insert(name);
    }
  }
}

Names NeededValues(const Model& model) {
  Names data;
  for (const ModelPort& input : model.inputs) {
    if (IsData(input)) data.insert(input.name);
  }
  FollowData(model, model, data);
  Names needed;
  FindNeeded(model, model, data, needed);
  return needed;
}

void BindFixedInput(const Port& input, const Tensor& tensor, SymbolValues& symbols) {
  bool suits = tensor.dtype() == input.dtype && tensor.rank() == std::ssize(input.shape);
  Shape expected = input.shape;
  for (Size& size : expected) size = size.Substitute(symbols);
  for (int axis = 0; suits && axis < tensor.rank(); ++axis) {
    if (const auto name = expected[axis].symbol()) symbols.emplace(*name, tensor.dims()[axis]);
    suits = expected[axis].Substitute(symbols) == tensor.dims()[axis];
  }
  if (!suits) {
    Fail("input \"%s\" must be %s, but is %s", input.name,
         ToString(TensorType{input.dtype, expected}), ToString(TypeOf(tensor)));
  }
}

}  // namespace

Shape DeclaredShape(const Model& model, const ModelPort& port) {
  Shape shape;
  if (!port.shape) return shape;
  for (const ModelPort::Dimension& dimension : *port.shape) {
    if (const auto* size = std::get_if<int64_t>(&dimension)) {
      shape.emplace_back(*size);
    } else if (const auto* name = std::get_if<std::string>(&dimension)) {
      shape.push_back(Size::Symbol(InputSymbol(*name)));
    } else {
      std::string fresh = InputSymbol(absl::StrFormat("%s_dim%d", port.name, shape.size()));
      while (NamesADimension(model, fresh)) fresh += '_';
      shape.push_back(Size::Symbol(fresh));
    }
  }
  return shape;
}

std::vector<Port> InputPorts(const Model& model) {
  const Names needed = NeededValues(model);
  std::vector<Port> ports;
  for (const ModelPort& input : model.inputs) {
    if (!input.shape) {
      Fail("input \"%s\" declares no shape; give it one, with names for the sizes that vary",
           input.name);
    }
    ports.push_back({input.name, ToDType(input.element_type).value(), DeclaredShape(model, input),
                     needed.contains(input.name)});
  }
  return ports;
}

SymbolValues BindSymbols(const std::vector<Port>& inputs, const SymbolValues& dims,
                         const std::map<std::string, Tensor>& fixed_inputs) {
  std::set<std::string> names;
  for (const Port& input : inputs) {
    for (const Size& size : input.shape) size.CollectSymbols(names);
  }
  for (const auto& [name, size] : dims) {
    if (!names.contains(name)) {
      Fail("the model has no dimension named \"%s\"; it has: %s", name,
           names.empty() ? "none" : absl::StrJoin(names, ", "));
    }
    if (size < 0) Fail("dimension \"%s\" cannot be %d", name, size);
  }
  SymbolValues symbols = dims;
  for (const auto& [name, tensor] : fixed_inputs) {
    const auto input = std::ranges::find(inputs, name, &Port::name);
    if (input == inputs.end()) Fail("the model has no input named \"%s\"", name);
    BindFixedInput(*input, tensor, symbols);
  }
  return symbols;
}

void RequireNeededValues(const std::vector<Port>& inputs,
                         const std::map<std::string, Tensor>& fixed_inputs) {
  for (const Port& input : inputs) {
    if (!input.needs_value || fixed_inputs.contains(input.name)) continue;
    Fail(
        "the value of input \"%s\" decides a shape or an attribute, so it must be known when "
        "compiling; run the model itself with that input, or make it an initializer",
        input.name);
  }
}

}  // namespace ferry::onnx_import
