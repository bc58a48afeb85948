// Model-local functions.

#pragma once

#include "compiler/onnx/model.h"

namespace ferry::onnx_import {

// Replaces each call by the function's nodes, which are then named CALL/NODE. Throws Error.
void InlineFunctions(Model& model);

}  // namespace ferry::onnx_import
