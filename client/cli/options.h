// From flags to the library's options, wired to the console and to Ctrl-C. These throw Error.

#pragma once

#include <memory>
#include <string>

#include "client/bench/formats.h"
#include "client/cli/commands.h"
#include "client/session.h"

namespace ferry::cli {

decltype(CompileOptions::on_progress) CompileProgress(Console& console);
// With no targets.
CompileOptions CompileOptionsOf(const Flags& flags, Console& console);
SessionOptions SessionOptionsOf(const Flags& flags, Console& console);
Format FormatOf(const Flags& flags);
Login LoginOf(const Flags& flags, Console& console);
// For the commands that make sense only with a server.
std::unique_ptr<Server> RequireServer(const Flags& flags, Console& console);

void StopIfInterrupted();

}  // namespace ferry::cli
