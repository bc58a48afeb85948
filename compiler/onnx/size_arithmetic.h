// The elementwise operators, applied to size expressions. Every result is exact; knowing that a
// size is never negative only makes it simpler.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "common/dtype.h"
#include "common/size.h"

namespace ferry::onnx_import {

class SizeArithmetic {
 public:
  // Records what the form of a size may not show, as for a convolution's `(h + 1)/2 - 1` rows.
  void NoteNeverNegative(const Size& size);
  bool NeverNegative(const Size& size) const;

  // One element of the result of the graph operator `op`, if a size can express it. A bool is 0
  // or 1.
  std::optional<Size> Apply(std::string_view op, DType result, const std::vector<Size>& operands);

 private:
  struct FormOrder {
    bool operator()(const Size& a, const Size& b) const { return std::is_lt(CompareForms(a, b)); }
  };

  std::optional<Size> ApplyBinary(std::string_view op, const Size& a, const Size& b);
  Size Less(const Size& a, const Size& b) const;
  Size Equal(const Size& a, const Size& b) const;
  std::optional<Size> Divide(const Size& a, const Size& b);

  // For a size with no offset, the least offset that is known to keep it from being negative.
  std::map<Size, int64_t, FormOrder> least_offsets_;
};

}  // namespace ferry::onnx_import
