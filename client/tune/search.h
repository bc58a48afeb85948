// The search for each contraction's fastest config, one choice at a time.

#pragma once

#include <functional>
#include <span>
#include <vector>

#include "client/profile/trial_times.h"
#include "client/tune/records.h"
#include "compiler/trials.h"

namespace ferry {

struct Subject {
  Contraction contraction;
  // Of a whole run of the model.
  double ms = 0;
  TuningRecord record;
  // In this search: the configs that were timed, and the devices that timed them.
  int trials = 0;
  std::set<std::string> devices;
};

struct SearchOptions {
  // On the monotonic clock. No step starts unless it should end before this.
  absl::Duration deadline;
  // Called after each step, one call at a time and on any thread. It may throw Error.
  std::function<void(const Subject&)> on_step;
};

// Works with all the rigs at once, which must be of one kind, and gives each subject time in
// proportion to its own. A config becomes a record's `best` once it has been faster twice, and
// given the right results. Returns whether anything is left to try. Throws Error if every rig
// fails.
bool Search(std::span<const Rig> rigs, std::vector<Subject>& subjects,
            const SearchOptions& options);

}  // namespace ferry
