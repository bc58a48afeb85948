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

// The tensors whose values reach an argument that must be known when compiling.
std::unordered_set<std::string_view> NeededValues(const Model& model) {
  std::unordered_set<std::string_view> needed;
  for (const ModelNode& node : std::views::reverse(model.nodes)) {
    const Operator& op = OperatorOf(model, node);
    const bool feeds_one = std::ranges::any_of(
        node.outputs, [&](const std::string& output) { return needed.contains(output); });
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Parameter& parameter = *op.InputAt(i);
      if (node.inputs[i].empty() || parameter.type_only) continue;
      if (parameter.needs_value || feeds_one) needed.insert(node.inputs[i]);
    }
  }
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
      shape.push_back(Size::Symbol(*name));
    } else {
      std::string fresh = absl::StrFormat("%s_dim%d", port.name, shape.size());
      while (NamesADimension(model, fresh)) fresh += '_';
      shape.push_back(Size::Symbol(fresh));
    }
  }
  return shape;
}

std::vector<Port> InputPorts(const Model& model) {
  const std::unordered_set<std::string_view> needed = NeededValues(model);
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
  for (const Port& input : inputs) {
    if (!input.needs_value || fixed_inputs.contains(input.name)) continue;
    Fail(
        "the value of input \"%s\" decides a shape or an attribute, so it must be known when "
        "compiling; run the model itself with that input, or make it an initializer",
        input.name);
  }
  return symbols;
}

}  // namespace ferry::onnx_import
