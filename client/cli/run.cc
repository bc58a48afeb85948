// ferry run: one run of a model, whose outputs are saved or summed up.

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/input_files.h"
#include "client/cli/options.h"
#include "client/cli/text.h"
#include "client/fleet.h"
#include "client/npy.h"
#include "client/npz.h"
#include "common/file.h"
#include "common/status.h"

namespace ferry::cli {
namespace {

constexpr int64_t kValuesShown = 6;

std::string FormatValue(const Tensor& tensor, int64_t i) {
  if (IsFloat(tensor.dtype())) return absl::StrFormat("%.6g", tensor.DoubleAt(i));
  if (tensor.dtype() == DType::kBool) return tensor.IntAt(i) != 0 ? "true" : "false";
  if (tensor.dtype() == DType::kUInt64) return std::to_string(tensor.As<uint64_t>()[i]);
  return std::to_string(tensor.IntAt(i));
}

// The first values and, if there are more, the range and mean of those that are numbers.
std::string Summarize(const Tensor& tensor) {
  const int64_t count = tensor.elements();
  std::vector<std::string> values;
  for (int64_t i = 0; i < std::min(count, kValuesShown); ++i) {
    values.push_back(FormatValue(tensor, i));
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

void Save(Outputs outputs, const std::string& path) {
  AtomicFile file = OrThrow(AtomicFile::Create(path));
  if (WantsNpy(path)) {
    const Tensor& tensor = outputs.tensors.front().second;
    OrThrow(file.Write(NpyHeader(tensor)));
    OrThrow(file.Write(tensor.bytes().view()));
  } else {
    // A model may list one value twice among its outputs.
    std::set<std::string> seen;
    std::erase_if(outputs.tensors, [&](const auto& out) { return !seen.insert(out.first).second; });
    OrThrow(file.Write(OrThrow(SerializeNpz(outputs.tensors)).view()));
  }
  StopIfInterrupted();
  OrThrow(file.Commit());
}

}  // namespace

void RunCommand(const Flags& flags, Console& console) {
  const SessionOptions options = SessionOptionsOf(flags, console);
  if (!flags.output.empty()) CheckOutput(flags.output, flags.models.front());
  const Model model = OrThrow(OpenModel(flags.models.front()));
  if (WantsNpy(flags.output) && model.interface.outputs.size() != 1) {
    Fail("a .npy file holds one array, but the model has %d outputs; name a .npz file",
         model.interface.outputs.size());
  }
  const Feeds feeds = InputFiles(flags.inputs).FeedsFor(model.interface.inputs);
  // Before a module is uploaded for nothing.
  CheckFeeds(model.interface.inputs, feeds);
  RequireAllInputs(model.interface.inputs, feeds);

  const auto session = OrThrow(
      Session::Create(model, OrThrow(OpenDevice(flags.server, flags.devices.front())), options));
  const Outputs outputs = OrThrow(session->Run(feeds));
  if (!flags.output.empty()) Save(outputs, flags.output);

  Table table;
  for (const auto& [name, tensor] : outputs.tensors) {
    table.push_back({name, Name(tensor.dtype()) + ToString(tensor.dims())});
    if (flags.output.empty()) table.back().push_back(Summarize(tensor));
  }
  std::string text = FormatTable(table);
  absl::StrAppendFormat(&text, "ran on %s (%s) in %s", Printable(session->device().id()),
                        FormatTarget(Printable(outputs.load.target), outputs.load.threads),
                        FormatMilliseconds(absl::ToDoubleMilliseconds(outputs.device_time)));
  if (!flags.server.empty()) text += "; uploaded " + FormatBytes(outputs.load.uploaded_bytes);
  if (!flags.output.empty()) text += "; wrote " + Printable(flags.output);
  console.Result(text + "\n");
}

}  // namespace ferry::cli
