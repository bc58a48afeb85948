// What quantising did to a model. Each error is the root mean square of the difference from float,
// over that of the float values.

#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace ferry {

struct QuantisationReport {
  struct Layer {
    // The nodes of the user's model that it computes.
    std::vector<std::string> nodes;
    std::string op;
    // Of its own result in integers, from a float input. Absent if it was never tried so.
    std::optional<double> error;
    // Why it stays in float. Empty if it does not.
    std::string reason;
  };
  struct Output {
    std::string name;
    // Absent if it holds no floats, or rounding changed its shape on every sample.
    std::optional<double> error;
  };

  size_t samples = 0;
  std::vector<Layer> layers;
  std::vector<Output> outputs;

  size_t LayersInIntegers() const;
};

// "20 of 21 layers are in int8, ...", with no end of line.
std::string ReportSummary(const QuantisationReport& report);
std::string ReportTable(const QuantisationReport& report);
std::string ReportJson(const QuantisationReport& report);

}  // namespace ferry
