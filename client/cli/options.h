// From flags to the library's options, wired to the console and to Ctrl-C. These throw Error.

#pragma once

#include <string>

#include "client/cli/commands.h"
#include "client/session.h"
#include "client/ssh/ssh_tunnel.h"

namespace ferry::cli {

// With no targets.
CompileOptions CompileOptionsOf(const Flags& flags, Console& console);
SessionOptions SessionOptionsOf(const Flags& flags, Console& console);
LoginHooks LoginHooksOf(Console& console);

void StopIfInterrupted();

}  // namespace ferry::cli
