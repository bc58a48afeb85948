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
  const Model& model = ModelFor(precision);
  if (const Module* module = std::get_if<Module>(&model.contents)) {
    return {*module, OrThrow(PrecisionOf(*module, precision))};
  }
  CompileOptions options = options_;
  options.precision = OrThrow(ParsePrecision(precision));
  options.targets = {TunedTarget(device)};
  const auto [entry, is_new] =
      modules_.try_emplace(precision + Identity(options.targets[0], device));
  if (is_new) {
    entry->second = CompileThroughCache(std::get<ModelSource>(model.contents),
                                        model.interface.external_files, options, device);
  }
  return {OrThrow(entry->second), precision};
}

void PreparedModel::ComputeReference(const std::string& precision,
                                     const std::function<bool()>& cancelled) {
  const auto* source = std::get_if<ModelSource>(&ModelFor(precision).contents);
  if (source == nullptr || reference(precision) != nullptr) return;
  std::vector<Port> passed = model_.interface.inputs;
  std::erase_if(passed, [](const Port& input) { return input.needs_value; });
  auto& outputs = references_[precision == "int8"];
  outputs = RunReference(*source, options_, InOrder(passed, feeds_), cancelled);
  if (absl::IsCancelled(outputs.status())) OrThrow(outputs.status());
}

const absl::StatusOr<ReferenceOutputs>* PreparedModel::reference(
    const std::string& precision) const {
  const auto found = references_.find(precision == "int8");
  return found == references_.end() ? nullptr : &found->second;
}

const Model& PreparedModel::ModelFor(const std::string& precision) const {
  return precision == "int8" ? int8_.value() : model_;
}

}  // namespace ferry
