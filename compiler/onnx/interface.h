// The inputs and outputs of a model, in the compiler's terms.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/compile.h"
#include "compiler/onnx/model.h"

namespace ferry::onnx_import {

// The shape that a port declares. A dimension with neither a size nor a name gets a symbol of its
// own, such as `images_dim0`.
Shape DeclaredShape(const Model& model, const ModelPort& port);

// The model must be supported and sorted. Throws Error if an input has no rank.
std::vector<Port> InputPorts(const Model& model);

// The values that `dims` and the shapes of `fixed_inputs` give to the symbols of `inputs`. Throws
// Error if they do not suit the inputs.
SymbolValues BindSymbols(const std::vector<Port>& inputs, const SymbolValues& dims,
                         const std::map<std::string, Tensor>& fixed_inputs);

// Throws Error if an input that `needs_value` is not among `fixed_inputs`.
void RequireNeededValues(const std::vector<Port>& inputs,
                         const std::map<std::string, Tensor>& fixed_inputs);

}  // namespace ferry::onnx_import
