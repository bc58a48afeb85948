// Links object files with lld, in this process, so that no target needs a toolchain.

#pragma once

#include <string>
#include <vector>

#include "common/bytes.h"
#include "compiler/target/target.h"

namespace ferry {

// The shared object made of these objects. Throws Error if they need any symbol from outside.
Bytes LinkSharedObject(const std::vector<std::string>& objects, const Target& target);

}  // namespace ferry
