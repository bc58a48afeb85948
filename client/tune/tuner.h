// Tunes a model for one kind of device, within a budget. Functions here throw Error.

#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/bench/ratio.h"
#include "client/model.h"
#include "client/tune/search.h"
#include "common/arrays/feeds.h"

namespace ferry {

struct TuneOptions {
  SymbolValues dims;
  // On the monotonic clock.
  absl::Duration deadline;
  // Told what is going on, on any thread.
  std::function<void(const std::string&)> on_progress;
};

struct TuneReport {
  enum class Outcome : uint8_t {
    kNothingNew,
    kKept,
    // The new configs are dropped in these two.
    kNoFaster,
    kWrong,
    // They wait for the next time.
    kOutOfTime,
  };

  // The slowest first.
  std::vector<Subject> subjects;
  bool has_more_to_try = false;
  Outcome outcome = Outcome::kNothingNew;
  // A run with the records as they were; and one with the new configs, over that.
  double before_ms = 0;
  std::optional<Ratio> ratio;
};

// Goes on from the records in the host's cache, and saves them after each step. Compiles use a new
// config only once the whole model has given the same outputs with it, in less time. Inputs that
// are absent are made up.
TuneReport Tune(const Model& model, Feeds feeds, std::span<const Rig> rigs,
                const TuneOptions& options);

std::string TuneText(const TuneReport& report);
std::string TuneJson(const TuneReport& report);

}  // namespace ferry
