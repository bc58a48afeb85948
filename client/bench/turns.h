// Times two modules on one device in turns. Functions here throw Error.

#pragma once

#include <functional>
#include <string>

#include "client/bench/ratio.h"
#include "common/arrays/feeds.h"
#include "device_agents/runtime/device.h"

namespace ferry {

struct Contender {
  // What a server's list of jobs calls it.
  std::string title;
  Module module;
  Feeds feeds;
  // About how long a run takes, which sets how many make a turn.
  double typical_ms = 0;
};

struct TurnOptions {
  LoadOptions load;
  CallOptions call;
  // As in BenchOptions, except that `runs` is only a limit for each turn.
  int runs = 0;
  double rate_hz = 0;
  Interval thresholds = kSameSpeed;
  // Told of each round as it starts, from 1. May be empty.
  std::function<void(int round)> on_round;
};

// Where a module lands in memory can change its speed by several percent for as long as it stays
// loaded. So each turn loads its module afresh, with no other beside it.
Ratio TimeInTurns(Device& device, const Contender& first, const Contender& second,
                  const TurnOptions& options);

}  // namespace ferry
