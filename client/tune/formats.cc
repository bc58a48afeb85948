// The formats of client/tune/tuner.h.

#include <array>

#include "absl/strings/str_format.h"
#include "client/json_text.h"
#include "client/tune/tuner.h"
#include "common/text.h"

namespace ferry {
namespace {

struct Wording {
  const char* name;
  const char* sentence;
};

// In the order of TuneReport::Outcome.
constexpr auto kOutcomes = std::to_array<Wording>({
    {"nothing_new", "no new config was faster"},
    {"kept", "later compiles for this kind of device and these sizes will use the new configs"},
    {"no_faster", "the new configs did not make the whole model faster, and are dropped"},
    {"wrong", "the new configs changed the model's outputs too much, and are dropped"},
    {"out_of_time", "there was no time to be sure of the new configs, so they are not used yet"},
});

const Wording& WordingOf(const TuneReport& report) {
  return kOutcomes[static_cast<int>(report.outcome)];
}

}  // namespace

std::string TuneText(const TuneReport& report) {
  if (report.subjects.empty()) return "the model has no float32 product or convolution to tune\n";
  Table table = {{"ms", "speed", "config", "node"}};
  int trials = 0;
  for (const auto& [contraction, ms, record, own_trials, devices] : report.subjects) {
    trials += own_trials;
    if (record.best == Config()) continue;
    table.push_back({absl::StrFormat("%.3f", ms), absl::StrFormat("%.2f", record.speed),
                     ToString(record.best),
                     contraction.nodes.empty() ? "" : Printable(contraction.nodes[0])});
  }
  std::string text = table.size() > 1 ? FormatTable(table) : "";
  absl::StrAppendFormat(
      &text, "timed %s of %s; %s\n", Count(trials, "config"),
      Count(std::ssize(report.subjects), "kernel"),
      report.has_more_to_try ? "run it again to try more" : "none is left to try");
  if (const auto& ratio = report.ratio) {
    absl::StrAppendFormat(&text, "with them a run takes %.3f of its time before (%.3f to %.3f)\n",
                          ratio->value, ratio->ci99.low, ratio->ci99.high);
  }
  return text + WordingOf(report).sentence + "\n";
}

std::string TuneJson(const TuneReport& report) {
  const auto subject_json = [](const Subject& s) -> Json {
    return {{"key", s.contraction.key},
            {"nodes", s.contraction.nodes},
            {"ms", s.ms},
            {"config", ToString(s.record.config)},
            {"best", ToString(s.record.best)},
            {"speed", s.record.speed},
            {"trials", s.trials},
            {"tried", s.record.tried.size()},
            {"devices", s.devices}};
  };
  const auto& ratio = report.ratio;
  return Dump(
      {{"outcome", WordingOf(report).name},
       {"finished", !report.has_more_to_try && report.outcome != TuneReport::Outcome::kOutOfTime},
       {"before_ms", report.before_ms},
       {"ratio", ratio ? Json(ratio->value) : Json()},
       {"ci99", ratio ? Json::array({ratio->ci99.low, ratio->ci99.high}) : Json()},
       {"kernels", Array(report.subjects, subject_json)}});
}

}  // namespace ferry
