// Small tests for matching patterns of nodes.

#pragma once

#include <optional>
#include <string_view>

#include "compiler/graph/graph.h"

namespace ferry {

// The value of a constant that has one element.
std::optional<double> ScalarOf(Value value);

// Whether that value is `expected`, to the precision with which exporters write constants.
bool IsAbout(Value value, double expected);

// If `value` is the commutative `op` of something and a constant that is about `expected`, and has
// that thing's shape, then that thing.
Value OtherOperand(Value value, std::string_view op, double expected);

// Whether a node only picks elements of its first input, and so may as well pick them before they
// are scaled and shifted, all alike. A scale must be above 0.
bool OnlyPicks(const Node& node);

}  // namespace ferry
