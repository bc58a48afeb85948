// Ctrl-C and SIGTERM. The first asks the work to stop; a second ends the program at once.

#pragma once

namespace ferry::cli {

void CatchInterrupts();

bool Interrupted();

// Ends the program by the signal that was caught, if one was, so that a calling shell stops too.
void ExitIfInterrupted();

}  // namespace ferry::cli
