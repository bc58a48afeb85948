// From flags to the library's options, wired to the console and to Ctrl-C. These throw Error.

#pragma once

#include <string>

#include "client/cli/commands.h"
#include "client/session.h"

namespace ferry::cli {

// The --dim flags.
SymbolValues ParseDims(const Flags& flags);

// With no targets.
CompileOptions CompileOptionsOf(const Flags& flags, Console& console);
SessionOptions SessionOptionsOf(const Flags& flags, Console& console);

// Refuses, before the work is done, an output that cannot be written or that is the model itself.
void CheckOutput(const std::string& path, const std::string& model);

void StopIfInterrupted();

}  // namespace ferry::cli
