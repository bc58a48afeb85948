// Environment variables.

#pragma once

#include <cstdlib>
#include <string>

namespace ferry {

// Empty if the variable is not set.
inline std::string Environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

}  // namespace ferry
