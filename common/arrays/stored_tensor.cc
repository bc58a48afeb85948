#include "common/arrays/stored_tensor.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "common/arrays/wire.h"
#include "common/status.h"
#include "proto/onnx_tensor.pb.h"

namespace ferry::onnx_import {
namespace {

using TensorProto = proto::OnnxTensor;

// By TensorProto.DataType.
constexpr auto kElementTypeNames = std::to_array<std::string_view>(
    {"undefined",      "float32",  "uint8",        "int8",           "uint16",
     "int16",          "int32",    "int64",        "string",         "bool",
     "float16",        "float64",  "uint32",       "uint64",         "complex64",
     "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
     "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
     "uint2",          "int2"});

// Returns the raw data, if there is any.
std::optional<Bytes> ParseTensor(const Bytes& message, TensorProto& proto) {
  const FieldViews raw = ParseAllBut({TensorProto::kRawDataFieldNumber}, message, proto);
  return raw.empty() ? std::nullopt : std::optional(raw.begin()->second.back());
}

std::optional<std::string> ExternalField(const TensorProto& proto, std::string_view key) {
  for (const TensorProto::Entry& entry : proto.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return std::nullopt;
}

uint64_t ExternalNumber(const TensorProto& proto, std::string_view key, uint64_t otherwise) {
  const std::optional<std::string> text = ExternalField(proto, key);
  uint64_t number = otherwise;
  if (text && !absl::SimpleAtoi(*text, &number)) {
    Fail("the %s of its external data is \"%s\", which is not a count of bytes", key, *text);
  }
  return number;
}

// An element is the low bytes of its entry, as a float16 is stored by its bits.
template <typename Entries>
Tensor FromEntries(DType dtype, const Dims& dims, const Entries& entries) {
  const int width = ByteWidth(dtype);
  if (entries.size() != ByteCount(dtype, dims) / width) {
    Fail("shape %s holds %d values, but %d are given", ToString(dims),
         ByteCount(dtype, dims) / width, entries.size());
  }
  Tensor tensor(dtype, dims);
  std::byte* element = tensor.mutable_data();
  for (const auto entry : entries) {
    std::memcpy(element, &entry, std::min<size_t>(width, sizeof(entry)));
    element += width;
  }
  return tensor;
}

Bytes MapExternal(const TensorProto& proto, int64_t length, ExternalData& external) {
  return external.Map(ExternalField(proto, "location").value_or(""),
                      ExternalNumber(proto, "offset", 0), ExternalNumber(proto, "length", length));
}

Tensor LoadDense(const Bytes& message, ExternalData& external) {
  TensorProto proto;
  const std::optional<Bytes> raw = ParseTensor(message, proto);
  const std::optional<DType> dtype = ToDType(proto.data_type());
  if (!dtype) Unsupported("element type %s is not supported", ElementTypeName(proto.data_type()));
  if (proto.has_segment()) Unsupported("a tensor in segments is not supported");
  const Dims dims(proto.dims().begin(), proto.dims().end());

  if (proto.data_location() == TensorProto::EXTERNAL) {
    return {*dtype, dims, MapExternal(proto, ByteCount(*dtype, dims), external)};
  }
  if (raw) {
    // A copy is aligned, and lets the user replace the file while the graph lives.
    Tensor tensor(*dtype, dims, Bytes::CopyOf(raw->view()));
    raw->DropPages();
    return tensor;
  }
  switch (*dtype) {
    case DType::kFloat32: return FromEntries(*dtype, dims, proto.float_data());
    case DType::kFloat64: return FromEntries(*dtype, dims, proto.double_data());
    case DType::kInt64: return FromEntries(*dtype, dims, proto.int64_data());
    case DType::kUInt32:
    case DType::kUInt64: return FromEntries(*dtype, dims, proto.uint64_data());
    default: return FromEntries(*dtype, dims, proto.int32_data());
  }
}

// The width of an integer type that is narrower than a byte, or else 0.
int NarrowBits(int64_t element_type) {
  const std::string name = ElementTypeName(element_type);
  if (name == "int4" || name == "uint4") return 4;
  return name == "int2" || name == "uint2" ? 2 : 0;
}

// Each byte is filled from its low bits up.
Tensor LoadNarrow(const Bytes& message, ExternalData& external) {
  TensorProto proto;
  const std::optional<Bytes> raw = ParseTensor(message, proto);
  const int bits = NarrowBits(proto.data_type());
  const int per_byte = 8 / bits;
  const bool is_signed = ElementTypeName(proto.data_type()).starts_with("int");
  const Dims dims(proto.dims().begin(), proto.dims().end());
  const int64_t count = ByteCount(DType::kUInt8, dims);
  const int64_t length = (count / per_byte) + (count % per_byte != 0 ? 1 : 0);
  const Tensor packed = [&]() -> Tensor {
    if (proto.data_location() == TensorProto::EXTERNAL)
      return {DType::kUInt8, {length}, MapExternal(proto, length, external)};
    if (raw) return {DType::kUInt8, {length}, *raw};
    return FromEntries(DType::kUInt8, {length}, proto.int32_data());
  }();
  Tensor tensor(is_signed ? DType::kInt8 : DType::kUInt8, dims);
  const std::span<const uint8_t> bytes = packed.As<uint8_t>();
  const std::span<uint8_t> elements = tensor.AsMutable<uint8_t>();
  const int sign = is_signed ? 1 << (bits - 1) : 0;
  for (int64_t i = 0; i < count; ++i) {
    const int number = (bytes[i / per_byte] >> (i % per_byte * bits)) & ((1 << bits) - 1);
    elements[i] = static_cast<uint8_t>((number ^ sign) - sign);
  }
  return tensor;
}

// Names the tensor in an error.
template <typename Function>
Tensor Loading(const std::string& name, const Function& load) {
  try {
    return load();
  } catch (const Error& error) {
    if (name.empty()) throw;
    throw Error(error.code(), absl::StrFormat("tensor \"%s\": %s", name, error.what()));
  }
}

// `indices` has, for each value, either its offset or a row of its coordinates.
Tensor Densify(const Tensor& values, const Tensor& indices, const Dims& dims) {
  const int width = ByteWidth(values.dtype());
  const Dims extents = indices.rank() == 1 ? Dims{ByteCount(values.dtype(), dims) / width} : dims;
  if (indices.elements() != values.elements() * std::ssize(extents)) {
    Fail("indices of shape %s do not suit %d values", ToString(indices.dims()), values.elements());
  }
  Tensor dense(values.dtype(), dims);
  std::fill_n(dense.mutable_data(), dense.bytes().size(), std::byte{0});
  for (int64_t i = 0, next = 0; i < values.elements(); ++i) {
    int64_t offset = 0;
    for (const int64_t extent : extents) {
      const int64_t index = indices.IntAt(next++);
      if (index < 0 || index >= extent) Fail("index %d is outside %s", index, ToString(dims));
      offset = offset * extent + index;
    }
    std::copy_n(values.bytes().data() + i * width, width, dense.mutable_data() + offset * width);
  }
  return dense;
}

}  // namespace

std::optional<DType> ToDType(int64_t element_type) {
  return ParseDType(ElementTypeName(element_type));
}

std::string ElementTypeName(int64_t element_type) {
  if (element_type < 0 || element_type >= std::ssize(kElementTypeNames)) {
    return absl::StrFormat("number %d", element_type);
  }
  return std::string(kElementTypeNames[element_type]);
}

StoredTensor StoredTensor::Dense(Bytes message) {
  TensorProto proto;
  ParseTensor(message, proto);
  StoredTensor tensor;
  tensor.name_ = proto.name();
  tensor.element_type_ = proto.data_type();
  if (proto.data_location() == TensorProto::EXTERNAL) {
    tensor.locations_.push_back(ExternalField(proto, "location").value_or(""));
  }
  tensor.values_ = std::move(message);
  return tensor;
}

StoredTensor StoredTensor::Sparse(const Bytes& message) {
  proto::OnnxSparseTensor proto;
  ParseAllBut({}, message, proto);
  StoredTensor tensor = Dense(Bytes::CopyOf(proto.values().SerializeAsString()));
  const StoredTensor indices = Dense(Bytes::CopyOf(proto.indices().SerializeAsString()));
  std::ranges::copy(indices.locations_, std::back_inserter(tensor.locations_));
  tensor.sparsity_ = {indices.values_, {proto.dims().begin(), proto.dims().end()}};
  return tensor;
}

Tensor StoredTensor::Load(ExternalData& external) const {
  return Loading(name_, [&] {
    Tensor values = LoadDense(values_, external);
    if (!sparsity_) return values;
    return Densify(values, LoadDense(sparsity_->indices, external), sparsity_->dims);
  });
}

bool StoredTensor::is_narrow() const { return !sparsity_ && NarrowBits(element_type_) != 0; }

Tensor StoredTensor::LoadAsBytes(ExternalData& external) const {
  return Loading(name_, [&] { return LoadNarrow(values_, external); });
}

}  // namespace ferry::onnx_import
