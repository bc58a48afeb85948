// What cost models take symbolic sizes to be.

#pragma once

#include <algorithm>
#include <set>
#include <string>

#include "common/size.h"
#include "common/status.h"

namespace ferry {

// With 1 for the symbols of `batch`, and for the others the side of an image or the length of a
// text.
inline int64_t Typical(const Size& size, const Size& batch = 1) {
  constexpr int64_t kTypicalSide = 224;
  std::set<std::string> all;
  std::set<std::string> of_batch;
  size.CollectSymbols(all);
  batch.CollectSymbols(of_batch);
  SymbolValues values;
  for (const std::string& symbol : all)
    values[symbol] = of_batch.contains(symbol) ? 1 : kTypicalSide;
  try {
    return std::max<int64_t>(size.Evaluate(values), 1);
  } catch (const Error&) {
    return INT32_MAX;  // The product of many symbols overflows.
  }
}

}  // namespace ferry
