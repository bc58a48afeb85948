#include "client/quantise/report.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "client/json_text.h"
#include "common/text.h"

namespace ferry {
namespace {

using Layer = QuantisationReport::Layer;
using Output = QuantisationReport::Output;

std::string ErrorText(const std::optional<double>& error) {
  return error ? absl::StrFormat("%.4f", *error) : "-";
}

Json ErrorJson(const std::optional<double>& error) { return error ? Json(*error) : Json(); }

std::string PrecisionOf(const Layer& layer) { return layer.reason.empty() ? "int8" : "float"; }

std::string NameOf(const Layer& layer) {
  if (layer.nodes.size() < 2) return layer.nodes.empty() ? "-" : layer.nodes[0];
  return absl::StrFormat("%s and %d more", layer.nodes[0], layer.nodes.size() - 1);
}

}  // namespace

size_t QuantisationReport::LayersInIntegers() const {
  return std::ranges::count_if(layers, [](const Layer& layer) { return layer.reason.empty(); });
}

std::string ReportSummary(const QuantisationReport& report) {
  std::string text =
      absl::StrFormat("%d of %s in int8, calibrated on %s", report.LayersInIntegers(),
                      Count(std::ssize(report.layers), "layer"),
                      Count(static_cast<int64_t>(report.samples), "sample"));
  const auto worst = std::ranges::max_element(report.outputs, {}, &Output::error);
  if (worst == report.outputs.end() || !worst->error)
    return text + "; no output's error could be measured";
  return absl::StrFormat("%s; the error of output \"%s\" is %s", text, Printable(worst->name),
                         ErrorText(worst->error));
}

std::string ReportTable(const QuantisationReport& report) {
  Table layers = {{"LAYER", "OP", "PRECISION", "ERROR", "WHY IN FLOAT"}};
  for (const Layer& layer : report.layers) {
    layers.push_back({NameOf(layer), layer.op, PrecisionOf(layer), ErrorText(layer.error)});
    if (!layer.reason.empty()) layers.back().push_back(layer.reason);
  }
  Table outputs = {{"OUTPUT", "ERROR"}};
  for (const auto& [name, error] : report.outputs) outputs.push_back({name, ErrorText(error)});
  return FormatTable(layers) + "\n" + FormatTable(outputs) + "\n" + ReportSummary(report) + "\n";
}

std::string ReportJson(const QuantisationReport& report) {
  const auto layer_json = [](const Layer& layer) -> Json {
    return {{"nodes", layer.nodes},
            {"op", layer.op},
            {"precision", PrecisionOf(layer)},
            {"error", ErrorJson(layer.error)},
            {"reason", layer.reason.empty() ? Json() : Json(layer.reason)}};
  };
  Json errors = Json::object();
  for (const auto& [name, error] : report.outputs) errors[name] = ErrorJson(error);
  return Dump({{"samples", report.samples},
               {"layers", Array(report.layers, layer_json)},
               {"output_errors", errors}});
}

}  // namespace ferry
