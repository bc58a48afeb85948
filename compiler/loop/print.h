// The loop IR as text, for --dump and for telling equal kernels apart.

#pragma once

#include <string>

#include "compiler/loop/stmt.h"

namespace ferry::loop {

std::string ToString(const Expr& expr);

// Variables and buffers are numbered as they first appear, so two kernels that do the same thing
// print the same, and two that differ in anything but a check's message never do. The text grows
// in proportion to the count of distinct parts.
std::string ToString(const Kernel& kernel);

}  // namespace ferry::loop
