// ferry bench: times each model on each matching device. A failure costs only its own row.

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/options.h"
#include "client/fleet.h"
#include "client/json.h"
#include "common/status.h"
#include "common/text.h"

namespace ferry::cli {
namespace {

// Shows the samples as they arrive.
class LiveSamples {
 public:
  LiveSamples(Console& console, std::string device, int runs)
      : console_(console), device_(std::move(device)), runs_(runs) {}

  void Add(std::span<const double> samples_ms) {
    count_ += std::ssize(samples_ms);
    recent_.insert(recent_.end(), samples_ms.begin(), samples_ms.end());
    recent_.erase(recent_.begin(), recent_.end() - std::min(recent_.size(), kShown));
    // A local device calls between its samples, and must not be kept waiting.
    if (recent_.empty() || !console_.ProgressIsDue()) return;
    console_.Progress(absl::StrFormat("%s: %s %s %s", device_, Count(count_, "sample"),
                                      console_.is_terminal() ? Sparkline() : "so far, the last",
                                      FormatMilliseconds(recent_.back())),
                      count_, runs_);
  }

 private:
  static constexpr size_t kShown = 16;

  std::string Sparkline() const {
    constexpr std::array<const char*, 8> kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const double highest = std::ranges::max(recent_);
    std::string line;
    for (const double sample : recent_) {
      const double height = sample > 0 && std::isfinite(highest) ? sample / highest : 0;
      line += kBars[static_cast<size_t>(std::min(height, 1.0) * (kBars.size() - 1))];
    }
    return line;
  }

  Console& console_;
  std::string device_;
  int runs_;
  int64_t count_ = 0;
  std::vector<double> recent_;
};

// Each model takes the --dim flags that name one of its dimensions. One that no model has stays
// in, to be refused.
SymbolValues DimsFor(const Model& model, const std::vector<absl::StatusOr<Model>>& models,
                     SymbolValues dims) {
  const auto has = [](const absl::StatusOr<Model>& each, const std::string& name) {
    return each.ok() && SymbolsOf(each->interface.inputs).contains(name);
  };
  std::erase_if(dims, [&](const auto& dim) {
    return !has(model, dim.first) &&
           std::ranges::any_of(models, [&](const auto& other) { return has(other, dim.first); });
  });
  return dims;
}

BenchReport Measure(const Model& model, const InputFiles& inputs, std::unique_ptr<Device> device,
                    const SessionOptions& options, int runs, Console& console) {
  LiveSamples live(console, device->info().id(), runs);
  const Feeds feeds = FeedsFor(model, options.dims, inputs, console);
  const auto session = OrThrow(Session::Create(model, std::move(device), options));
  return OrThrow(session->Bench(
      feeds,
      {.runs = runs, .on_samples = [&](std::span<const double> samples) { live.Add(samples); }}));
}

std::string Format(const BenchReport& report) {
  const auto ms = FormatMilliseconds;
  std::vector<std::string> shapes;
  for (const auto& [name, dims] : report.shapes) shapes.push_back(name + ToString(dims));
  const std::string title =
      absl::StrFormat("%s on %s (%s, %s)", report.model, report.device,
                      FormatTarget(report.target, report.threads), report.precision);
  const Table table = {
      {"inputs", absl::StrJoin(shapes, " ")},
      {"median", absl::StrFormat("%s (95%%: %s to %s; %s, back to back)", ms(report.median_ms),
                                 ms(report.ci95_ms.low), ms(report.ci95_ms.high),
                                 Count(report.samples_ms.size(), "sample"))},
      {"min, p90, p99",
       absl::StrFormat("%s, %s, %s", ms(report.min_ms), ms(report.p90_ms), ms(report.p99_ms))},
      {"end to end", ms(report.end_to_end_ms)},
      {"first run", ms(report.first_run_ms)},
      {"load", ms(report.load_ms)},
      {"uploaded", FormatBytes(report.uploaded_bytes)},
      {"peak memory", FormatBytes(report.peak_memory_bytes)},
  };
  return Printable(title) + "\n" + FormatTable(table, "  ");
}

// One error for all the rows that failed, with the code of the first.
void ThrowIfAnyFailed(const std::vector<BenchReport>& reports) {
  std::vector<std::string> lines;
  absl::Status first;
  for (const BenchReport& report : reports) {
    if (report.error.ok()) continue;
    first.Update(report.error);
    lines.push_back(absl::StrFormat("%s on %s: %s", report.model, report.device,
                                    std::string(report.error.message())));
  }
  if (reports.size() == 1 || first.ok()) return OrThrow(first);
  throw Error(first.code(), absl::StrFormat("%d of %d benchmarks failed:\n%s", lines.size(),
                                            reports.size(), absl::StrJoin(lines, "\n")));
}

}  // namespace

void BenchCommand(const Flags& flags, Console& console) {
  const SessionOptions shared_options = SessionOptionsOf(flags, console);
  const std::vector<std::string> precisions = absl::StrSplit(flags.precision, ',');
  for (const std::string& precision : precisions) OrThrow(ParsePrecision(precision));
  const InputFiles inputs = ReadInputs(flags);
  const auto fleet = OrThrow(OpenFleet(LoginOf(flags, console)));
  const std::vector<Match> devices = OrThrow(SelectAll(*fleet, flags.devices));
  std::vector<absl::StatusOr<Model>> models;
  for (const std::string& path : flags.models) models.push_back(OpenModel(path));

  std::vector<BenchReport> reports;
  const auto add_row = [&](size_t i, const proto::DeviceInfo& device,
                           const std::string& precision) {
    const absl::StatusOr<BenchReport> measured = Catch([&] {
      const Model model = OrThrow(models[i]);
      SessionOptions options = shared_options;
      options.precision = precision;
      options.dims = DimsFor(model, models, options.dims);
      return Measure(model, inputs, fleet->Open(device), options, flags.runs, console);
    });
    StopIfInterrupted();
    BenchReport& report = reports.emplace_back(measured.value_or(BenchReport{
        .device = device.id(),
        .target = device.target(),
        .precision = precision,
        .error = measured.status(),
    }));
    report.model = flags.models[i];
    for (const std::string& warning : report.warnings) console.Warning(warning);
    if (measured.ok() && !flags.json) console.Result(Format(report));
  };
  for (size_t i = 0; i < models.size(); ++i) {
    for (const Match& match : devices) {
      for (const std::string& precision : precisions) add_row(i, match.device, precision);
    }
  }
  if (flags.json) console.Result(BenchJson(reports));
  ThrowIfAnyFailed(reports);
}

}  // namespace ferry::cli
