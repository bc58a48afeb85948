// The ONNX importer's entry points. docs/onnx.md says what it accepts.

#pragma once

#include <map>
#include <string>

#include "compiler/compile.h"
#include "compiler/graph/graph.h"

namespace ferry {

// What the model takes and gives, without loading its weights. Throws Error if the file is not an
// ONNX model, or has unsupported nodes, all of which the error lists.
ModelInterface ReadOnnxInterface(const ModelSource& source);

// The model as a graph with no dead nodes. `dims` replace the symbols that they name. Each of
// `fixed_inputs` becomes a constant, and fixes the symbols in its shape; an input that
// `needs_value` may have to be among them. `taps` are as CompileOptions has them. Constants may map
// the model's external files. Throws Error.
Graph ImportOnnx(const ModelSource& source, const SymbolValues& dims,
                 const std::map<std::string, Tensor>& fixed_inputs,
                 const std::vector<std::string>& taps = {});

}  // namespace ferry
