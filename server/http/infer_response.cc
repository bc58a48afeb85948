// WriteInferResponse(). Elements are written straight as text, with no tree of JSON between.

#include <array>
#include <charconv>
#include <cmath>

#include "rpc/inference_tensors.h"
#include "server/http/infer_body.h"
#include "server/http/json.h"

namespace ferry::http {
namespace {

// The shortest text that reads back as the same value.
template <typename Number>
void AppendNumber(Number value, std::string& text) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
}

void AppendElement(const Tensor& tensor, int64_t i, std::string& text) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kUInt64) return AppendNumber(static_cast<uint64_t>(tensor.IntAt(i)), text);
  if (IsInteger(dtype)) return AppendNumber(tensor.IntAt(i), text);
  const double value = tensor.DoubleAt(i);
  if (dtype == DType::kBool) {
    text += value != 0 ? "true" : "false";
  } else if (!std::isfinite(value)) {
    // JSON has no such numbers. These are what Triton writes, and Python reads.
    text += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
  } else {
    const size_t start = text.size();
    dtype == DType::kFloat64 ? AppendNumber(value, text)
                             : AppendNumber(static_cast<float>(value), text);
    // Or a reader would take it for an integer, which may be too long for it, and has no -0.
    if (text.find_first_of(".e", start) == std::string::npos) text += ".0";
  }
}

// The text of an object, with room for one more member before its closing brace.
std::string Unclosed(const Json& object) {
  std::string text = Dump(object);
  text.back() = ',';
  return text;
}

void AppendOutput(const inference::InferTensor& output, const std::string& raw, bool binary,
                  std::string& text) {
  const Dims dims(output.shape().begin(), output.shape().end());
  Json json = {{"name", output.name()}, {"datatype", output.datatype()}, {"shape", dims}};
  if (binary) {
    json["parameters"] = {{"binary_data_size", raw.size()}};
    text += Dump(json);
    return;
  }
  const Tensor tensor(ParseDatatype(output.datatype(), output.name()), dims,
                      {raw.data(), raw.size(), nullptr});
  text += Unclosed(json) + "\"data\":[";
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    if (i > 0) text += ',';
    AppendElement(tensor, i, text);
  }
  text += "]}";
}

bool WantsBinary(const inference::ModelInferRequest& request, int output) {
  const auto flag = [](const auto& parameters, const char* name, bool otherwise) {
    const auto found = parameters.find(name);
    return found == parameters.end() ? otherwise : found->second.bool_param();
  };
  const bool all = flag(request.parameters(), "binary_data_output", false);
  return request.outputs().empty() ? all
                                   : flag(request.outputs(output).parameters(), "binary_data", all);
}

}  // namespace

Response WriteInferResponse(const inference::ModelInferRequest& request,
                            const inference::ModelInferResponse& response) {
  Json head = {{"model_name", response.model_name()}, {"model_version", response.model_version()}};
  if (!response.id().empty()) head["id"] = response.id();
  for (const auto& [name, value] : response.parameters()) {
    head["parameters"][name] =
        value.has_string_param() ? Json(value.string_param()) : Json(value.int64_param());
  }
  Response out = {.type = "application/json", .body = Unclosed(head) + "\"outputs\":["};
  std::vector<std::string_view> following;
  for (int i = 0; i < response.outputs_size(); ++i) {
    const bool binary = WantsBinary(request, i);
    if (i > 0) out.body += ',';
    AppendOutput(response.outputs(i), response.raw_output_contents(i), binary, out.body);
    if (binary) following.emplace_back(response.raw_output_contents(i));
  }
  out.body += "]}";
  if (following.empty()) return out;
  out.type = "application/octet-stream";
  out.headers.emplace_back("Inference-Header-Content-Length", std::to_string(out.body.size()));
  for (const std::string_view bytes : following) out.body += bytes;
  return out;
}

}  // namespace ferry::http
