// The formats of client/profile/profile.h.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "client/json_text.h"
#include "client/profile/profile.h"
#include "common/text.h"

namespace ferry {
namespace {

using proto::KernelProfile;

constexpr size_t kMaxNameCharacters = 44;

double PerNanosecond(double amount, double ms) { return ms > 0 ? amount / ms / 1e6 : 0; }

// The first says where in the model the kernel is, and the JSON has the rest.
std::string NodesCell(const KernelProfile& kernel) {
  if (kernel.nodes().empty()) return "";
  const std::string more = absl::StrFormat(" and %d more", kernel.nodes_size() - 1);
  return Printable(kernel.nodes(0)) + (kernel.nodes_size() > 1 ? more : "");
}

std::vector<std::string> RowOf(const KernelProfile& k, double all_ms) {
  const bool is_rated = !k.bound().empty();
  const auto rate = [&](double amount) {
    return is_rated ? absl::StrFormat("%.1f", PerNanosecond(amount, k.ms())) : "";
  };
  return {absl::StrFormat("%.3f", k.ms()),
          absl::StrFormat("%.1f%%", all_ms > 0 ? 100 * k.ms() / all_ms : 0),
          rate(k.flops()),
          rate(k.bytes()),
          is_rated ? absl::StrFormat("%.0f%% of %s", 100 * k.ceiling_share(), Printable(k.bound()))
                   : "",
          std::string(FirstCharacters(Printable(k.name()), kMaxNameCharacters)) +
              (k.calls() > 1 ? absl::StrFormat(" x%d", k.calls()) : ""),
          NodesCell(k)};
}

Json KernelJson(const KernelProfile& k) {
  return {{"name", k.name()},
          {"nodes", Array(k.nodes())},
          {"ms", k.ms()},
          {"flops", std::llround(k.flops())},
          {"bytes", std::llround(k.bytes())},
          {"calls", k.calls()},
          {"gflops", PerNanosecond(k.flops(), k.ms())},
          {"gb_per_s", PerNanosecond(k.bytes(), k.ms())},
          {"ceiling_share", k.ceiling_share()},
          {"bound", k.bound().empty() ? Json() : Json(k.bound())}};
}

}  // namespace

std::string ProfileTable(const proto::Profile& profile, int most) {
  std::vector<KernelProfile> kernels(profile.kernels().begin(), profile.kernels().end());
  double all_ms = 0;
  for (const KernelProfile& kernel : kernels) all_ms += kernel.ms();
  if (most > 0) std::ranges::stable_sort(kernels, std::greater(), &KernelProfile::ms);
  const size_t shown = most > 0 ? std::min<size_t>(most, kernels.size()) : kernels.size();

  Table table = {{"ms", "of all", "GFLOP/s", "GB/s", "ceiling", "kernel", "nodes"}};
  KernelProfile rest;
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (i < shown) table.push_back(RowOf(kernels[i], all_ms));
    if (i >= shown) rest.set_ms(rest.ms() + kernels[i].ms());
  }
  rest.set_name(absl::StrFormat("%d more; --all lists them", kernels.size() - shown));
  if (shown < kernels.size()) table.push_back(RowOf(rest, all_ms));

  std::string text = FormatTable(table);
  absl::StrAppendFormat(
      &text, "%s on %s (%s): a run takes %s, and its %s %s\nceiling: %.0f GFLOP/s",
      Printable(profile.model()), Printable(profile.device()),
      FormatTarget(Printable(profile.target()), profile.threads()),
      FormatMilliseconds(profile.total_ms()), Count(std::ssize(kernels), "kernel"),
      FormatMilliseconds(all_ms), profile.ceiling().gflops());
  for (const proto::Ceiling::Bandwidth& bandwidth : profile.ceiling().bandwidths()) {
    absl::StrAppendFormat(&text, "; %.0f GB/s over %s", bandwidth.gb_per_s(),
                          FormatBytes(bandwidth.working_set_bytes()));
  }
  return text + "\n";
}

std::string ProfileJson(const proto::Profile& profile) {
  const auto bandwidth_json = [](const proto::Ceiling::Bandwidth& b) -> Json {
    return {{"working_set_bytes", b.working_set_bytes()}, {"gb_per_s", b.gb_per_s()}};
  };
  return Dump({{"model", profile.model()},
               {"device", profile.device()},
               {"target", profile.target()},
               {"threads", profile.threads()},
               {"runs", profile.runs()},
               {"total_ms", profile.total_ms()},
               {"ceiling",
                {{"gflops", profile.ceiling().gflops()},
                 {"bandwidths", Array(profile.ceiling().bandwidths(), bandwidth_json)}}},
               {"warnings", Array(profile.warnings())},
               {"kernels", Array(profile.kernels(), KernelJson)}});
}

std::string ProfileTrace(const proto::Profile& profile) {
  const auto name_of = [](const char* what, const std::string& name) -> Json {
    return {{"name", what}, {"ph", "M"}, {"pid", 1}, {"tid", 1}, {"args", {{"name", name}}}};
  };
  Json events = {name_of("process_name", profile.device()),
                 name_of("thread_name", profile.model())};
  // In whole nanoseconds, as a viewer drops an event that overlaps the one before it.
  int64_t start = 0;
  for (const KernelProfile& kernel : profile.kernels()) {
    const int64_t length = std::llround(kernel.ms() * 1e6);
    events.push_back({{"name", kernel.nodes().empty() ? kernel.name() : kernel.nodes(0)},
                      {"cat", "kernel"},
                      {"ph", "X"},
                      {"ts", static_cast<double>(start) / 1e3},
                      {"dur", static_cast<double>(length) / 1e3},
                      {"pid", 1},
                      {"tid", 1},
                      {"args", KernelJson(kernel)}});
    start += length;
  }
  return Dump({{"traceEvents", events}, {"displayTimeUnit", "ms"}});
}

}  // namespace ferry
