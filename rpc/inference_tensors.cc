#include "rpc/inference_tensors.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "common/text.h"
#include "rpc/protocol.h"

namespace ferry {
namespace {

// In the order of DType.
constexpr std::array<const char*, kAllDTypes.size()> kDatatypes = {
    "BOOL",   "INT8",   "INT16",  "INT32", "INT64", "UINT8",
    "UINT16", "UINT32", "UINT64", "FP16",  "FP32",  "FP64"};
constexpr int kMaxRank = 64;

template <typename Values>
Tensor FromValues(const inference::InferTensor& input, DType dtype, const Values& values,
                  const char* field) {
  const Dims dims(input.shape().begin(), input.shape().end());
  if (values.size() != DeclaredBytes(input) / ByteWidth(dtype)) {
    Fail("input %s has %d values in %s, but its shape %s has %d", Quoted(input.name()),
         values.size(), field, ToString(dims), DeclaredBytes(input) / ByteWidth(dtype));
  }
  Tensor tensor(dtype, dims);
  for (int i = 0; i < values.size(); ++i) {
    if constexpr (std::is_floating_point_v<typename Values::value_type>) {
      tensor.SetDouble(i, values[i]);
    } else {
      tensor.SetInt(i, static_cast<int64_t>(values[i]));
      if (tensor.IntAt(i) == static_cast<int64_t>(values[i])) continue;
      Fail("input %s has the value %d, which %s cannot hold", Quoted(input.name()), values[i],
           input.datatype());
    }
  }
  return tensor;
}

Tensor FromContents(const inference::InferTensor& input, DType dtype) {
  const inference::InferTensorContents& in = input.contents();
  using enum DType;
  switch (dtype) {
    case kBool: return FromValues(input, dtype, in.bool_contents(), "bool_contents");
    case kInt8:
    case kInt16:
    case kInt32: return FromValues(input, dtype, in.int_contents(), "int_contents");
    case kInt64: return FromValues(input, dtype, in.int64_contents(), "int64_contents");
    case kUInt8:
    case kUInt16:
    case kUInt32: return FromValues(input, dtype, in.uint_contents(), "uint_contents");
    case kUInt64: return FromValues(input, dtype, in.uint64_contents(), "uint64_contents");
    case kFloat32: return FromValues(input, dtype, in.fp32_contents(), "fp32_contents");
    case kFloat64: return FromValues(input, dtype, in.fp64_contents(), "fp64_contents");
    case kFloat16: break;
  }
  Fail("input %s is FP16, which can only be sent in raw_input_contents", Quoted(input.name()));
}

Tensor FromRaw(const inference::InferTensor& input, DType dtype, const Bytes& raw) {
  const Dims dims(input.shape().begin(), input.shape().end());
  if (input.contents().ByteSizeLong() > 0) {
    Fail("input %s has contents beside raw_input_contents; use one or the other",
         Quoted(input.name()));
  }
  if (std::ssize(raw) != DeclaredBytes(input)) {
    Fail("input %s has %d bytes, but %s%s takes %d", Quoted(input.name()), raw.size(),
         input.datatype(), ToString(dims), DeclaredBytes(input));
  }
  return {dtype, dims, raw};
}

}  // namespace

std::string Quoted(const std::string& name) {
  return "\"" + std::string(FirstCharacters(Printable(name.substr(0, 400)), 100)) + "\"";
}

std::string DatatypeOf(DType dtype) { return kDatatypes[static_cast<size_t>(dtype)]; }

DType ParseDatatype(const std::string& datatype, const std::string& input) {
  const auto* found = std::ranges::find(kDatatypes, datatype);
  if (found != kDatatypes.end()) return kAllDTypes[found - kDatatypes.begin()];
  Fail("input %s has the datatype %s, but a model's are among %s", Quoted(input), Quoted(datatype),
       absl::StrJoin(kDatatypes, ", "));
}

int64_t DeclaredBytes(const inference::InferTensor& input) {
  const DType dtype = ParseDatatype(input.datatype(), input.name());
  if (input.shape_size() > kMaxRank) {
    Fail("input %s has %d dimensions, but the limit is %d", Quoted(input.name()),
         input.shape_size(), kMaxRank);
  }
  const Dims dims(input.shape().begin(), input.shape().end());
  if (std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; })) {
    Fail("input %s has the shape %s; give each dimension its real size", Quoted(input.name()),
         ToString(dims));
  }
  const int64_t bytes = Catch([&] { return ByteCount(dtype, dims); }).value_or(INT64_MAX);
  if (bytes > kMaxMessageBytes) {
    Fail("input %s has the shape %s, but a request may have at most %d bytes", Quoted(input.name()),
         ToString(dims), kMaxMessageBytes);
  }
  return bytes;
}

Feeds FeedsOf(const std::shared_ptr<const inference::ModelInferRequest>& request) {
  const auto& raw = request->raw_input_contents();
  if (!raw.empty() && raw.size() != request->inputs_size()) {
    Fail("the request has %s, but %d of raw_input_contents; give one for each",
         Count(request->inputs_size(), "input"), raw.size());
  }
  Feeds feeds;
  for (int i = 0; i < request->inputs_size(); ++i) {
    const inference::InferTensor& input = request->inputs(i);
    const DType dtype = ParseDatatype(input.datatype(), input.name());
    if (feeds.contains(input.name())) Fail("input %s is given twice", Quoted(input.name()));
    feeds[input.name()] = raw.empty()
                              ? FromContents(input, dtype)
                              : FromRaw(input, dtype, {raw[i].data(), raw[i].size(), request});
  }
  return feeds;
}

void Describe(const std::string& name, const Tensor& tensor, inference::InferTensor& message) {
  message.set_name(name);
  message.set_datatype(DatatypeOf(tensor.dtype()));
  message.mutable_shape()->Add(tensor.dims().begin(), tensor.dims().end());
}

}  // namespace ferry
