#include "common/arrays/conversion.h"

#include <cmath>

#include "common/arrays/output_files.h"
#include "common/status.h"

namespace ferry {
namespace {

// A double cannot tell large integers apart, and their bits do not tell the sign.
bool SameNumber(const Tensor& a, const Tensor& b, int64_t i) {
  if (a.DoubleAt(i) != b.DoubleAt(i)) return false;
  if (IsFloat(a.dtype()) == IsFloat(b.dtype())) return a.IntAt(i) == b.IntAt(i);
  const Tensor& integers = IsFloat(a.dtype()) ? b : a;
  const double value = a.DoubleAt(i);
  if (integers.dtype() == DType::kUInt64) {
    return value < 0x1p64 && static_cast<uint64_t>(value) == integers.As<uint64_t>()[i];
  }
  return value < 0x1p63 && static_cast<int64_t>(value) == integers.IntAt(i);
}

Tensor Converted(const Tensor& given, const Port& input) {
  Tensor result(input.dtype, given.dims());
  const bool floats = IsFloat(given.dtype()) && IsFloat(input.dtype);
  const bool integers = !IsFloat(given.dtype()) && !IsFloat(input.dtype);
  for (int64_t i = 0, count = given.elements(); i < count; ++i) {
    if (integers) {
      result.SetInt(i, given.IntAt(i));
    } else {
      result.SetDouble(i, given.DoubleAt(i));
    }
    if (floats ? std::isfinite(result.DoubleAt(i)) == std::isfinite(given.DoubleAt(i))
               : SameNumber(given, result, i)) {
      continue;
    }
    Fail(
        "input \"%s\" must be %s, but it is %s, and %s cannot hold its value %s at %s; "
        "convert the array yourself",
        input.name, Name(input.dtype), Name(given.dtype()), Name(input.dtype),
        FormatElement(given, i, /*digits=*/16), FormatPosition(given.dims(), i));
  }
  return result;
}

}  // namespace

std::vector<std::string> ConvertFeeds(const std::vector<Port>& inputs, Feeds& feeds) {
  std::vector<std::string> notes;
  for (const Port& input : inputs) {
    const auto feed = feeds.find(input.name);
    if (feed == feeds.end() || feed->second.dtype() == input.dtype) continue;
    notes.push_back(absl::StrFormat("converted input \"%s\" from %s to %s", input.name,
                                    Name(feed->second.dtype()), Name(input.dtype)));
    feed->second = Converted(feed->second, input);
  }
  return notes;
}

}  // namespace ferry
