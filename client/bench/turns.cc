#include "client/bench/turns.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "client/bench/measure.h"
#include "common/status.h"
#include "device_agents/runtime/selector.h"
#include "device_agents/runtime/watchdog.h"

namespace ferry {
namespace {

// Short turns see nearly the same machine, and allow many rounds.
constexpr double kTurnMilliseconds = 30;
constexpr absl::Duration kWarmUp = absl::Milliseconds(15);
constexpr double kLeastRuns = 2;
constexpr double kMostRuns = 1000;

int RunsInTurn(const Contender& contender, const TurnOptions& options) {
  const double period_ms = options.rate_hz > 0 ? 1e3 / options.rate_hz : 0;
  const double each_ms = std::max({contender.typical_ms, period_ms, kTurnMilliseconds / kMostRuns});
  const int runs = static_cast<int>(std::max(std::ceil(kTurnMilliseconds / each_ms), kLeastRuns));
  return options.runs > 0 ? std::min(runs, options.runs) : runs;
}

double TimeTurn(Device& device, const Contender& contender, const TurnOptions& options) {
  Module module = contender.module;
  std::vector<Tensor> arguments = ArgumentsFor(module, contender.feeds);
  // A device in this process may read these in place, where an agent has a new worker.
  if (AgentOf(device.info().id()) == "local") {
    for (Bytes& blob : module.blobs) blob = Bytes::CopyOf(blob.view());
    for (Tensor& argument : arguments) argument = argument.Copy();
  }
  LoadOptions load = options.load;
  load.title = contender.title;
  const BenchOptions bench = {
      .runs = RunsInTurn(contender, options), .warm_up = kWarmUp, .rate_hz = options.rate_hz};
  const std::unique_ptr<Executable> executable = OrThrow(device.Load(module, load));
  return Median(OrThrow(executable->Bench(arguments, bench, options.call)).samples_ms);
}

}  // namespace

Ratio TimeInTurns(Device& device, const Contender& first, const Contender& second,
                  const TurnOptions& options) {
  int turns = 0;
  const auto time_block = [&](int side) {
    if (turns % 2 == 0 && options.on_round) options.on_round((turns / 2) + 1);
    ++turns;
    return TimeTurn(device, side == 0 ? first : second, options);
  };
  return RatioInRounds(
      time_block,
      {.thresholds = options.thresholds, .seed = std::random_device()(), .clock = MonotonicTime});
}

}  // namespace ferry
