// What users are told of an operator, by `ferry ops`, Python's docstrings and docs/operators.md.

#pragma once

#include <string>
#include <vector>

#include "compiler/graph/op.h"

namespace ferry {

// The required ones first, as Python takes them by position.
std::vector<const OpDef::AttrDef*> AttrsInOrder(const OpDef& op);

// "dense(x, w, bias?; out_dtype=\"\")".
std::string SignatureOf(const OpDef& op);

// "int", "float", "string", "ints" or "tensor".
std::string KindName(AttrKind kind);
// "elementwise", "fusable output".
std::string PatternName(Fusion pattern);
// "yes", "zero" or "none".
std::string GradientOf(const OpDef& op);

}  // namespace ferry
