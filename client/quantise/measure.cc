#include "client/quantise/measure.h"

#include <cmath>
#include <utility>

#include "client/fleet.h"
#include "common/about.h"
#include "common/status.h"
#include "compiler/module_builder.h"

namespace ferry {

HostProgram::HostProgram(Graph graph, const Progress& progress) {
  for (const auto& [name, value] : graph.inputs()) {
    inputs_.push_back({.name = name, .default_value = graph.DefaultOf(name)});
  }
  const Target host = OrThrow(ParseTarget("host"));
  const auto to_kernels = [&](Graph segment, const Dump& dump) {
    return RunPasses(std::move(segment), host, Precision::kFloat32, dump, progress);
  };
  ModuleBuilder builder;
  builder.AddVariant(std::move(graph), to_kernels, host, Dump(""), progress);
  executable_ = OrThrow(OrThrow(OpenDevice({}, "cpu"))->Load(std::move(builder).Finish({}), {}));
}

std::vector<Tensor> HostProgram::Run(const Sample& sample,
                                     const std::optional<Tensor>& last) const {
  Feeds feeds = sample.feeds;
  if (last) feeds[inputs_.back().name] = *last;
  return OrThrow(About(sample.name, executable_->Run(InOrder(inputs_, feeds), {}))).outputs;
}

void RelativeError::AddSquares(double difference, double exact) {
  is_empty_ = false;
  difference_ += difference;
  exact_ += exact;
}

void RelativeError::Add(const Tensor& got, const Tensor& exact) {
  if (!IsFloat(exact.dtype()) || got.dims() != exact.dims()) return;
  for (int64_t i = 0, count = exact.elements(); i < count; ++i) {
    const double value = exact.DoubleAt(i);
    const double difference = got.DoubleAt(i) - value;
    if (std::isfinite(value)) AddSquares(difference * difference, value * value);
  }
}

std::optional<double> RelativeError::value() const {
  if (is_empty_) return std::nullopt;
  if (difference_ == 0) return 0;
  const double ratio = difference_ / exact_;
  return std::isnan(ratio) ? INFINITY : std::sqrt(ratio);
}

}  // namespace ferry
