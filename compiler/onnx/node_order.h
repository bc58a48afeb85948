// Putting a model's nodes in an order in which they can run.

#pragma once

#include "compiler/onnx/model.h"

namespace ferry::onnx_import {

// Nodes that are already in such an order keep it. Throws Error if the graph has a cycle, or a
// tensor that is defined twice or not at all.
void SortNodes(Model& model);

}  // namespace ferry::onnx_import
