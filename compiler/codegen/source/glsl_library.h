// The GLSL functions that printed kernels call: division and shifts with defined edges, and 64-bit
// integers as pairs of words. None has a loop, as some drivers cap an invocation's loop trips.

#pragma once

#include <string>

namespace ferry::source {

// The definitions of the functions that `code` calls, directly or not.
std::string GlslFunctionsFor(const std::string& code);

}  // namespace ferry::source
