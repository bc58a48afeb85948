// ferry bench --served: throughput and latency of a served model, as its clients see them.

#include <algorithm>

#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/options.h"
#include "client/serving/json.h"
#include "client/serving/publish.h"
#include "common/status.h"
#include "common/text.h"
#include "device_agents/runtime/statistics.h"
#include "rpc/model_version.h"

namespace ferry::cli {
namespace {

constexpr absl::Duration kDuration = absl::Seconds(5);

// Its inputs, but for those that have defaults, which the hub fills in.
Model InterfaceOf(Connection& hub, const std::string& name) {
  const auto list = hub.Call<proto::ModelList>("ModelService/ListModels", proto::Signal());
  const auto served = std::ranges::find(list.models(), name,
                                        [](const auto& model) { return model.version().name(); });
  if (served == list.models().end()) OrThrow(NoSuchModel(name));
  Module outline;
  for (const proto::TensorSignature& input : served->inputs()) {
    if (!input.has_default_blob()) *outline.manifest.add_inputs() = input;
  }
  return OrThrow(ModelOf(std::move(outline)));
}

Feeds FeedsOf(const Model& model, const Flags& flags, Console& console) {
  SymbolValues dims = ParseDims(flags.dims);
  Feeds feeds = FeedsFor(model, dims, ReadInputs(flags), console);
  std::vector<Port> inputs = model.interface.inputs;
  FixDims(inputs, dims);
  dims.merge(CheckFeeds(inputs, feeds));
  // A request is one row unless it says otherwise. No other size is guessed.
  for (const Port& input : inputs) {
    const auto rows = input.shape.empty() ? std::nullopt : input.shape[0].symbol();
    if (!rows || !dims.try_emplace(*rows, 1).second) continue;
    console.Note(absl::StrFormat("dimension \"%s\" is 1; --dim sets it", *rows));
  }
  FixDims(inputs, dims);
  if (const auto made_up = MakeUpInputs(inputs, feeds); !made_up.empty()) {
    console.Note(
        absl::StrFormat("made up seeded values for \"%s\"", absl::StrJoin(made_up, "\", \"")));
  }
  return feeds;
}

std::string Summary(const LoadPlan& plan, const LoadResult& result) {
  const auto at = [&](double percent) {
    return FormatMilliseconds(Percentile(result.latency_ms, percent));
  };
  const auto share = [](std::string* text, const auto& device) {
    absl::StrAppendFormat(text, "%s (%d)", device.first, device.second);
  };
  const Table lines = {
      {"throughput", absl::StrFormat("%.1f requests a second", result.per_second())},
      {"latency",
       absl::StrFormat("median %s, p90 %s, p99 %s, max %s", at(50), at(90), at(99), at(100))},
      {"of the median",
       absl::StrFormat("queue %s, device %s", FormatMilliseconds(Median(result.queue_ms)),
                       FormatMilliseconds(Median(result.device_ms)))},
      {"requests", absl::StrFormat("%d answered, %d failed, %.1f in a batch",
                                   result.latency_ms.size(), result.failed(), result.mean_batch())},
      {"ran on", absl::StrJoin(result.by_device, ", ", share)}};
  return Printable(absl::StrFormat("%s version %s, with %s for %.1f s", plan.model, result.version,
                                   Count(plan.concurrency, "client"),
                                   absl::ToDoubleSeconds(result.elapsed))) +
         "\n" + FormatTable(lines, "  ");
}

}  // namespace

void BenchServedCommand(const Flags& flags, Console& console) {
  const Format format = FormatOf(flags);
  if (format != Format::kTable && format != Format::kJson) Fail("--served prints a table, or JSON");
  if (flags.runs > 0 && flags.bench.duration > 0) Fail("give --runs or --duration, not both");
  const auto hub = RequireHub(*RequireServer(flags, console));
  const LoadPlan plan = {
      .model = flags.serving.name,
      .feeds = FeedsOf(InterfaceOf(*hub, flags.serving.name), flags, console),
      .concurrency = flags.serving.concurrency,
      .requests = flags.runs,
      .duration = flags.bench.duration > 0 ? absl::Seconds(flags.bench.duration) : kDuration,
      .on_progress = [&](int64_t answers) {
        StopIfInterrupted();
        console.Progress(Count(answers, "answer"), answers, flags.runs);
      }};
  const LoadResult result = ApplyLoad(*hub, plan);
  StopIfInterrupted();
  for (const auto& [message, count] : result.errors) {
    console.Warning(Count(count, "request") + " failed: " + message);
  }
  if (format == Format::kJson) {
    console.Result(LoadJson(plan, result));
  } else if (!result.latency_ms.empty()) {
    console.Result(Summary(plan, result));
  }
  if (result.failed() > 0) {
    throw Error(absl::StatusCode::kAborted, Count(result.failed(), "request") + " failed");
  }
}

}  // namespace ferry::cli
