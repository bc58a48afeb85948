// The identity of the running compiler, which changes whenever its code does.

#pragma once

#include <optional>
#include <string>

namespace ferry {

// The GNU build ids of the program or library that holds the compiler, and of the shared LLVM.
// Gives nothing if one of them was linked without an id.
std::optional<std::string> CompilerBuildId();

}  // namespace ferry
