// Scripts that teach a shell the commands and flags of `ferry`.

#pragma once

#include <string>
#include <vector>

namespace ferry::cli {

// What may follow some commands' names. No word needs quoting.
struct Completion {
  // As " token create"; empty for the program itself.
  std::string after;
  std::vector<std::string> commands;
  // Each with its two dashes.
  std::vector<std::string> flags;
};

// For bash, zsh or fish. Throws Error for any other.
std::string CompletionScript(const std::string& shell, const std::vector<Completion>& completions);

}  // namespace ferry::cli
