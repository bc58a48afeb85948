// Running a quantiser's graphs on the host, and measuring what rounding costs. This throws Error.

#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/quantise/samples.h"
#include "compiler/graph/graph.h"
#include "compiler/passes/pipeline.h"
#include "device_agents/runtime/device.h"

namespace ferry {

// A graph, compiled and loaded.
class HostProgram {
 public:
  // `progress` may throw, to stop the compiling.
  HostProgram(Graph graph, const Progress& progress);

  // `last` feeds the graph's last input, if that is none of the model's.
  std::vector<Tensor> Run(const Sample& sample, const std::optional<Tensor>& last = {}) const;

 private:
  std::vector<Port> inputs_;
  std::unique_ptr<Executable> executable_;
};

// The root mean square of a difference, over that of the exact values.
class RelativeError {
 public:
  void AddSquares(double difference, double exact);
  // It passes over tensors that hold no floats or differ in shape, and over exact values that are
  // not finite.
  void Add(const Tensor& got, const Tensor& exact);

  // Absent if nothing was added. Never NaN.
  std::optional<double> value() const;

 private:
  bool is_empty_ = true;
  double difference_ = 0;
  double exact_ = 0;
};

}  // namespace ferry
