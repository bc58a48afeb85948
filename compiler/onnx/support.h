// Finding everything in a model that cannot be imported, so that one error can list it all.

#pragma once

#include <string>
#include <vector>

#include "compiler/onnx/model.h"
#include "compiler/onnx/operators.h"

namespace ferry::onnx_import {

// Throws Error if an input, an output or a node is unsupported, as far as that shows without
// knowing any tensor's type.
void RequireSupported(const Model& model);

// The operator of a node of a model that passed RequireSupported().
const Operator& OperatorOf(const Model& model, const ModelNode& node);

// One line of the list: `node "n" (Conv, opset 13): REASON`.
std::string Refusal(const Model& model, const ModelNode& node, const std::string& reason);

// Throws Error with the list, unless it is empty.
void RequireNoRefusals(const std::vector<std::string>& refusals);

}  // namespace ferry::onnx_import
