#include "client/bench/prepare.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "client/module_cache.h"
#include "client/tune/records.h"
#include "common/status.h"

namespace ferry {
namespace {

// The rest of a CPU's target follows from these, and a GPU's from its description.
std::string Identity(const Target& target, const proto::DeviceInfo& device) {
  return absl::StrFormat("%s %s %s %d %d %s", target.tuning.empty() ? "" : KindOf(device),
                         target.name, absl::StrJoin(target.features, ","), target.l1_bytes,
                         target.l2_bytes, device.gpu().SerializeAsString());
}

}  // namespace

PreparedModel::PreparedModel(Model model, const SymbolValues& dims, Feeds feeds,
                             Progress on_compile)
    : model_(std::move(model)),
      feeds_(std::move(feeds)),
      options_{.dims = dims, .on_progress = std::move(on_compile)} {
  std::vector<Port>& inputs = model_.interface.inputs;
  CheckDims(inputs, dims);
  FixDims(inputs, dims);
  made_up_ = MakeUpInputs(inputs, feeds_);
  options_.dims.merge(CheckFeeds(inputs, feeds_));
  for (const Port& input : inputs) {
    if (input.needs_value) options_.fixed_inputs[input.name] = feeds_.at(input.name);
  }
}

PreparedModel::Built PreparedModel::For(const proto::DeviceInfo& device,
                                        const std::string& precision) {
  if (const Module* module = std::get_if<Module>(&model_.contents)) {
    return {*module, OrThrow(PrecisionOf(*module, precision))};
  }
  CompileOptions options = options_;
  options.precision = OrThrow(ParsePrecision(precision));
  options.targets = {TunedTarget(device)};
  const auto [entry, is_new] =
      modules_.try_emplace(precision + Identity(options.targets[0], device));
  if (is_new) {
    entry->second = CompileThroughCache(std::get<ModelSource>(model_.contents),
                                        model_.interface.external_files, options, device);
  }
  return {OrThrow(entry->second), precision};
}

void PreparedModel::ComputeReference(const std::function<bool()>& cancelled) {
  const auto* source = std::get_if<ModelSource>(&model_.contents);
  if (source == nullptr || reference_) return;
  std::vector<Port> passed = model_.interface.inputs;
  std::erase_if(passed, [](const Port& input) { return input.needs_value; });
  reference_ = RunReference(*source, options_, InOrder(passed, feeds_), cancelled);
  if (absl::IsCancelled(reference_->status())) OrThrow(reference_->status());
}

}  // namespace ferry
