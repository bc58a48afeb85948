#include "common/arrays/output_files.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <limits>
#include <set>

#include "absl/strings/str_join.h"
#include "common/arrays/npy.h"
#include "common/arrays/npz.h"
#include "common/status.h"
#include "common/text.h"

namespace ferry {
namespace {

constexpr int64_t kValuesShown = 6;

// The first values and, if there are more, the range and mean of those that are numbers.
std::string Summarize(const Tensor& tensor) {
  const int64_t count = tensor.elements();
  std::vector<std::string> values;
  for (int64_t i = 0; i < std::min(count, kValuesShown); ++i) {
    values.push_back(FormatElement(tensor, i));
  }
  if (count <= kValuesShown) return "[" + absl::StrJoin(values, " ") + "]";

  double min = std::numeric_limits<double>::infinity();
  double max = -min;
  double sum = 0;
  int64_t nans = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double value = tensor.DoubleAt(i);
    if (std::isnan(value)) {
      ++nans;
      continue;
    }
    min = std::min(min, value);
    max = std::max(max, value);
    sum += value;
  }
  std::string text = "[" + absl::StrJoin(values, " ") + " ...]";
  if (nans < count) {
    absl::StrAppendFormat(&text, "  min %.6g  mean %.6g  max %.6g", min,
                          sum / static_cast<double>(count - nans), max);
  }
  if (nans > 0) absl::StrAppendFormat(&text, "  %d NaN", nans);
  return text;
}

bool WantsNpy(const std::string& path) { return path.ends_with(".npy"); }

}  // namespace

std::string FormatElement(const Tensor& tensor, int64_t i, int digits) {
  if (IsFloat(tensor.dtype())) return absl::StrFormat("%.*g", digits, tensor.DoubleAt(i));
  if (tensor.dtype() == DType::kBool) return tensor.IntAt(i) != 0 ? "true" : "false";
  if (tensor.dtype() == DType::kUInt64) return std::to_string(tensor.As<uint64_t>()[i]);
  return std::to_string(tensor.IntAt(i));
}

std::string FormatPosition(const Dims& dims, int64_t i) {
  Dims position(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; i /= dims[axis]) position[axis] = i % dims[axis];
  return ToString(position);
}

void CheckOutput(const std::string& path, const std::string& model) {
  std::error_code ignored;
  if (std::filesystem::equivalent(path, model, ignored)) {
    Fail("the output %s is the model itself; name another file", path);
  }
  // Opening and closing a pipe would tell its reader that there is nothing to come.
  if (!std::filesystem::is_fifo(path, ignored)) OrThrow(AtomicFile::Create(path));
}

void CheckOutputCount(const std::string& path, size_t count) {
  if (WantsNpy(path) && count != 1) {
    Fail("a .npy file holds one array, but the model has %d outputs; name a .npz file", count);
  }
}

AtomicFile WriteOutputs(NamedTensors outputs, const std::string& path) {
  AtomicFile file = OrThrow(AtomicFile::Create(path));
  if (WantsNpy(path)) {
    const Tensor& tensor = outputs.front().second;
    OrThrow(file.Write(NpyHeader(tensor)));
    OrThrow(file.Write(tensor.bytes().view()));
  } else {
    // A model may list one value twice among its outputs.
    std::set<std::string> seen;
    std::erase_if(outputs, [&](const auto& output) { return !seen.insert(output.first).second; });
    OrThrow(file.Write(OrThrow(SerializeNpz(outputs)).view()));
  }
  return file;
}

std::string DescribeOutputs(const NamedTensors& outputs, bool values) {
  Table table;
  for (const auto& [name, tensor] : outputs) {
    table.push_back({name, Name(tensor.dtype()) + ToString(tensor.dims())});
    if (values) table.back().push_back(Summarize(tensor));
  }
  return FormatTable(table);
}

}  // namespace ferry
