// The control of a model that branches or loops runs here, and each segment that it calls is a
// module of its own. So a kernel is judged on every trip, from the values that the device really
// has.

#include "client/check/locate.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <ranges>
#include <utility>

#include "common/status.h"
#include "compiler/reference.h"
#include "device_agents/runtime/control.h"

namespace ferry {
namespace {

using Form = ProbeCompiler::Form;
using Kind = Culprit::Kind;

// On an agent each takes a worker, and on the host a pool of threads.
constexpr size_t kMostLoaded = 8;

// What one run of a probe gave.
struct Readings {
  const Probe& probe;
  std::vector<Tensor> tensors;
};

// The elements in ascending order, with NaN last: what stays the same in any layout.
Tensor Sorted(const Tensor& tensor) {
  std::vector<double> values(tensor.elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = tensor.DoubleAt(static_cast<int64_t>(i));
  const auto nans = std::ranges::partition(values, [](double x) { return !std::isnan(x); });
  std::sort(values.begin(), nans.begin());
  return Tensor::FromDoubles(tensor.dtype(), {tensor.elements()}, values);
}

// Whether the reference has values of this size from the kernel's nodes, and all of them differ.
bool DiffersFromItsNodes(const Probe::Kernel& kernel, const Tensor& result,
                         const Readings& reference, const Tolerance& tolerance) {
  std::optional<Tensor> sorted;
  for (const Probe::Kernel& node : std::views::reverse(reference.probe.kernels)) {
    const Tensor& value = reference.tensors[node.output];
    if (value.elements() != result.elements() || value.dtype() != result.dtype() ||
        std::ranges::find_first_of(node.nodes, kernel.nodes) == node.nodes.end()) {
      continue;
    }
    if (!sorted) sorted = Sorted(result);
    if (Compare(*sorted, Sorted(value), tolerance).ok()) return false;
  }
  return sorted.has_value();
}

class Search {
 public:
  explicit Search(const Rerun& rerun) : rerun_(rerun), compiler_(rerun.source, rerun.options) {}

  std::optional<Culprit> Find(const Sought& sought) {
    std::optional<Culprit> found;
    const auto run_segment = [&](uint32_t segment, std::span<const Tensor> inputs) {
      Readings real = Read(segment, Form::kReal, inputs);
      found = Judge(sought, segment, inputs, real);
      if (found) throw Error(absl::StatusCode::kCancelled, "found");
      real.tensors.resize(real.probe.outputs);
      return std::move(real.tensors);
    };
    const absl::Status status = Catch([&] {
      const CallOptions untimed = {.cancelled = rerun_.call.cancelled};
      Watchdog watchdog(untimed);
      if (const proto::Control* control = compiler_.control()) {
        RunControl(*control, rerun_.inputs, run_segment, watchdog);
      } else {
        run_segment(0, rerun_.inputs);
      }
    });
    if (!found) OrThrow(status);
    return found;
  }

 private:
  using Key = std::pair<uint32_t, Form>;

  std::optional<Culprit> Judge(const Sought& sought, uint32_t segment,
                               std::span<const Tensor> inputs, const Readings& real) {
    const auto& [kind, tolerance] = sought;
    std::optional<Readings> other;
    if (kind != Kind::kMakesNan) {
      other.emplace(
          Read(segment, kind == Kind::kDiverges ? Form::kPlain : Form::kReference, inputs));
    }
    for (const Probe::Kernel& kernel : real.probe.kernels) {
      const Tensor& result = real.tensors[kernel.output];
      std::string detail;
      if (kind == Kind::kDiverges) {
        detail = Compare(result, other->tensors.at(kernel.output), tolerance).problem;
      } else if (kind == Kind::kMakesNan && HasNan(result)) {
        detail = "its result is the first to hold a NaN";
      } else if (kind == Kind::kRewritten &&
                 DiffersFromItsNodes(kernel, result, *other, tolerance)) {
        detail = "it computes what the optimiser made of these nodes, which gives other values";
      }
      if (!detail.empty()) return Culprit{kind, kernel.name, kernel.nodes, detail};
    }
    return std::nullopt;
  }

  Readings Read(uint32_t segment, Form form, std::span<const Tensor> inputs) {
    const Key key(segment, form);
    if (!probes_.contains(key)) probes_.emplace(key, compiler_.Compile(segment, form));
    const Probe& probe = probes_.at(key);
    const bool real = form == Form::kReal;
    if (!loaded_.contains(key)) {
      if (loaded_.size() == kMostLoaded) loaded_.clear();
      loaded_.emplace(key, OrThrow(real ? rerun_.device.Load(probe.module, rerun_.load)
                                        : rerun_.host.Load(probe.module, {})));
    }
    const CallOptions untimed = {.cancelled = rerun_.call.cancelled};
    return {probe, OrThrow(loaded_.at(key)->Run(inputs, real ? rerun_.call : untimed)).outputs};
  }

  const Rerun& rerun_;
  const ProbeCompiler compiler_;
  std::map<Key, Probe> probes_;
  std::map<Key, std::unique_ptr<Executable>> loaded_;
};

}  // namespace

std::optional<Culprit> Locate(const Rerun& rerun, const std::vector<Sought>& sought) {
  Search search(rerun);
  for (const Sought& each : sought) {
    if (std::optional<Culprit> culprit = search.Find(each)) return culprit;
  }
  return std::nullopt;
}

}  // namespace ferry
