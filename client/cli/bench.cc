// ferry bench: times each model on each matching device. A failure costs only its own row.

#include "device_agents/runtime/bench.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "absl/strings/str_split.h"
#include "client/bench/records.h"
#include "client/bench/suite.h"
#include "client/cli/calibrate.h"
#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/interrupt.h"
#include "client/cli/options.h"
#include "client/history.h"
#include "common/status.h"
#include "common/text.h"

namespace ferry::cli {
namespace {

// Shows the samples as they arrive.
class LiveSamples {
 public:
  LiveSamples(Console& console, std::string device, int runs)
      : console_(console), device_(std::move(device)), runs_(runs) {}

  void Add(const Conditions& now) {
    conditions_.clear();
    if (now.temperature_c) absl::StrAppendFormat(&conditions_, ", %.0f C", *now.temperature_c);
    if (now.clock_mhz) absl::StrAppendFormat(&conditions_, ", %.0f MHz", *now.clock_mhz);
  }

  void Add(std::span<const double> samples_ms) {
    count_ += std::ssize(samples_ms);
    recent_.insert(recent_.end(), samples_ms.begin(), samples_ms.end());
    recent_.erase(recent_.begin(), recent_.end() - std::min(recent_.size(), kShown));
    // A local device calls between its samples, and must not be kept waiting.
    if (recent_.empty() || !console_.ProgressIsDue()) return;
    console_.Progress(absl::StrFormat("%s: %s %s %s%s", device_, Count(count_, "sample"),
                                      console_.is_terminal() ? Sparkline() : "so far, the last",
                                      FormatMilliseconds(recent_.back()), conditions_),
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
  std::string conditions_;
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

std::vector<SuiteModel> OpenModels(const Flags& flags, const SessionOptions& shared,
                                   const InputFiles& inputs, Console& console) {
  std::vector<absl::StatusOr<Model>> models;
  for (const std::string& path : flags.models) models.push_back(OpenModel(path));
  std::vector<SuiteModel> opened;
  for (size_t i = 0; i < models.size(); ++i) {
    const auto prepare = [&] {
      const Model model = OrThrow(models[i]);
      const SymbolValues dims = DimsFor(model, models, shared.dims);
      PreparedModel prepared(model, dims, FeedsFor(model, dims, inputs, console),
                             shared.on_compile);
      if (AsksForInt8(flags)) prepared.SetInt8(InInt8(model, dims, flags, console));
      return prepared;
    };
    opened.push_back({flags.models[i], Catch(prepare)});
  }
  return opened;
}

std::optional<GateOptions> GateOf(const BenchFlags& flags) {
  if (!flags.baseline) {
    if (flags.max_slowdown) Fail("--max-slowdown needs --baseline LABEL, to be slower than");
    return std::nullopt;
  }
  if (flags.baseline->empty()) Fail("--baseline is empty; give the --label of an earlier run");
  CheckLabel(*flags.baseline, "--baseline");
  GateOptions gate = {.label = *flags.baseline, .allow_missing = flags.allow_missing};
  gate.max_slowdown_percent = flags.max_slowdown.value_or(gate.max_slowdown_percent);
  if (!std::isfinite(gate.max_slowdown_percent) || gate.max_slowdown_percent < 0) {
    Fail("--max-slowdown must be a percentage of 0 or more, not %g", gate.max_slowdown_percent);
  }
  return gate;
}

SuiteOptions SuiteOptionsOf(const Flags& flags, const SessionOptions& shared, Console& console) {
  SuiteOptions options = {.precisions = absl::StrSplit(flags.precision, ','),
                          .load = shared.load,
                          .call = shared.call,
                          .bench = {.runs = flags.runs,
                                    .rate_hz = flags.bench.rate,
                                    .duration = absl::Seconds(flags.bench.duration)},
                          .check = flags.bench.check,
                          .compare = flags.bench.compare,
                          .label = flags.bench.label,
                          .baseline = GateOf(flags.bench)};
  for (const std::string& precision : options.precisions) OrThrow(ParsePrecision(precision));
  CheckBenchOptions(options.bench);
  CheckLabel(options.label, "--label");
  options.watch = [&console](const BenchReport& row, BenchOptions& bench) {
    const auto live = std::make_shared<LiveSamples>(console, row.device, bench.runs);
    bench.on_conditions = [live](const Conditions& now) { live->Add(now); };
    bench.on_samples = [live](std::span<const double> samples) { live->Add(samples); };
  };
  options.on_progress = [&console](const std::string& text) { console.Progress(text); };
  return options;
}

// Null if it cannot be opened, and nothing was asked of it.
std::unique_ptr<History> HistoryFor(Server& fleet, const SuiteOptions& options, Console& console) {
  auto history = Catch([&] { return OpenHistory(fleet, Interrupted); });
  if (history.ok() || options.must_record || options.baseline) return OrThrow(std::move(history));
  console.Warning("the results will not be in the history: " +
                  std::string(history.status().message()));
  return nullptr;
}

std::string Title(const BenchReport& row) {
  return absl::StrFormat("%s on %s (%s)", row.model, row.device, row.precision);
}

// One that all the timed rows share is shown once.
void ShowWarnings(const std::vector<BenchReport>& rows, bool allow_offline, Console& console) {
  const int64_t timed = std::ranges::count_if(rows, [](auto& row) { return row.error.ok(); });
  std::map<std::string, int64_t> counts;
  for (const BenchReport& row : rows) {
    for (const std::string& warning : row.warnings) ++counts[warning];
  }
  for (const BenchReport& row : rows) {
    if (row.offline && allow_offline)
      console.Warning(Title(row) + ": " + std::string(row.error.message()));
    for (const std::string& warning : row.warnings) {
      int64_t& count = counts[warning];
      if (count == 0) continue;
      console.Warning(count == timed ? warning : Title(row) + ": " + warning);
      if (count == timed) count = 0;
    }
  }
}

}  // namespace

void BenchCommand(const Flags& flags, Console& console) {
  if (!flags.serving.name.empty()) return BenchServedCommand(flags, console);
  if (flags.models.empty()) Fail("MODEL is required, or --served NAME; see `ferry bench --help`");
  const Format format = FormatOf(flags);
  const SessionOptions shared = SessionOptionsOf(flags, console);
  SuiteOptions options = SuiteOptionsOf(flags, shared, console);
  const InputFiles inputs = ReadInputs(flags);
  const auto fleet = OrThrow(OpenFleet(LoginOf(flags, console)));
  const std::vector<Match> devices = OrThrow(SelectAll(*fleet, flags.devices));
  options.must_record = fleet->is_hub() || !options.label.empty();
  const std::unique_ptr<History> history = HistoryFor(*fleet, options, console);
  options.history = history.get();
  if (flags.models.size() * devices.size() * options.precisions.size() > 1) {
    options.on_done = [&console](const BenchReport& row) {
      console.Note(Title(row) + " took " + FormatMilliseconds(row.median_ms));
    };
  }

  const std::vector<BenchReport> rows =
      RunSuite(*fleet, devices, OpenModels(flags, shared, inputs, console), options);
  ShowWarnings(rows, flags.bench.allow_missing, console);
  console.Result(FormatReports(rows, format));
  OrThrow(Outcome(rows, flags.bench.allow_missing));
}

}  // namespace ferry::cli
