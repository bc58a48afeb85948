// What tests of the compiler share: graphs from text, and errors as strings.

#pragma once

#include <string>
#include <vector>

#include "common/status.h"
#include "compiler/graph/text.h"

namespace ferry {

// Parses a graph that has no version line.
inline Graph Parse(const std::string& text) { return ParseGraph("ferry 1 " + text); }

// The message of the Error that `body` throws.
template <typename Body>
std::string ErrorOf(Body body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

inline std::vector<double> ValuesOf(const Tensor& tensor) {
  std::vector<double> values(tensor.elements());
  for (int64_t i = 0; i < tensor.elements(); ++i) values[i] = tensor.DoubleAt(i);
  return values;
}

}  // namespace ferry
