#include "client/bench/measure.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/bench/warnings.h"
#include "common/status.h"
#include "device_agents/runtime/signature.h"
#include "device_agents/runtime/watchdog.h"

namespace ferry {
namespace {

// Whole calls are timed after the samples: this many, or as many as start within the time.
constexpr size_t kEndToEndRuns = 21;
constexpr absl::Duration kEndToEndTime = absl::Seconds(1);

struct WholeCalls {
  // As the caller sees them, less any wait in a queue.
  std::vector<double> times_ms;
  absl::Duration queue_time;
  std::vector<Tensor> outputs;
};

// Each starts from the same state.
WholeCalls TimeWholeCalls(Executable& executable, const Workload& work, const CallOptions& options,
                          size_t most_runs) {
  const absl::Duration deadline = MonotonicTime() + kEndToEndTime;
  std::vector<Tensor> state;
  while (state.size() < work.links)
    state.push_back(OrThrow(executable.ReadState(state.size(), options)));
  WholeCalls calls;
  do {
    calls.outputs.clear();
    const absl::Duration start = MonotonicTime();
    RunResult result = OrThrow(executable.Run(work.arguments, options));
    const absl::Duration time = MonotonicTime() - start - result.queue_time;
    // The wait was measured by another machine's clock.
    calls.times_ms.push_back(absl::ToDoubleMilliseconds(std::max(time, result.device_time)));
    calls.queue_time += result.queue_time;
    calls.outputs = std::move(result.outputs);
    for (size_t link = 0; link < work.links; ++link)
      OrThrow(executable.WriteState(link, state[link], {.queue_timeout = options.queue_timeout}));
  } while (calls.times_ms.size() < most_runs && MonotonicTime() < deadline);
  return calls;
}

void AddSamples(BenchResult result, BenchReport& report) {
  report.median_ms = Median(result.samples_ms);
  report.ci95_ms = MedianInterval95(result.samples_ms);
  report.min_ms = Percentile(result.samples_ms, 0);
  report.p90_ms = Percentile(result.samples_ms, 90);
  report.p99_ms = Percentile(result.samples_ms, 99);
  report.first_run_ms = absl::ToDoubleMilliseconds(result.first_run);
  report.queue_ms += absl::ToDoubleMilliseconds(result.queue_time);
  report.peak_memory_bytes = result.peak_memory_bytes;
  report.samples_ms = std::move(result.samples_ms);
  report.conditions = std::move(result.conditions);
}

void AddLoad(const LoadReport& load, BenchReport& report) {
  report.target = load.target;
  report.threads = load.threads;
  report.upload_ms = absl::ToDoubleMilliseconds(load.upload_time);
  report.load_ms = absl::ToDoubleMilliseconds(load.load_time);
  report.uploaded_bytes = load.uploaded_bytes;
}

}  // namespace

std::vector<Tensor> ArgumentsFor(const Module& module, const Feeds& feeds) {
  const Signature signature = OrThrow(Signature::Parse(module));
  RequireAllInputs(signature.inputs(), feeds);
  return InOrder(signature.inputs(), feeds);
}

std::string MadeUpWarning(const std::vector<std::string>& inputs) {
  return absl::StrFormat("made up seeded values for input%s \"%s\"", inputs.size() == 1 ? "" : "s",
                         absl::StrJoin(inputs, "\", \""));
}

std::vector<Tensor> Measure(Executable& executable, const proto::DeviceInfo& device,
                            const Workload& work, const BenchOptions& bench,
                            const CallOptions& call, BenchReport& report) {
  BenchResult result = OrThrow(executable.Bench(work.arguments, bench, call));
  WholeCalls calls =
      TimeWholeCalls(executable, work, call, std::min(kEndToEndRuns, result.samples_ms.size()));

  report.device = device.id();
  report.rate_hz = bench.rate_hz;
  report.duration = bench.duration;
  for (const auto& [name, tensor] : work.feeds) report.shapes[name] = tensor.dims();
  report.end_to_end_ms = Median(calls.times_ms);
  report.queue_ms = absl::ToDoubleMilliseconds(calls.queue_time);
  AddSamples(std::move(result), report);
  AddLoad(executable.load_report(), report);

  if (!work.made_up.empty()) report.warnings.push_back(MadeUpWarning(work.made_up));
  for (std::string& warning : WarningsOnTimes(report, bench, device))
    report.warnings.push_back(std::move(warning));
  return std::move(calls.outputs);
}

}  // namespace ferry
