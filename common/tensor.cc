#include "common/tensor.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/status.h"

namespace ferry {
namespace {

// Truncates, and gives the nearest value that fits; NaN gives 0.
int64_t SaturatedInt(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  return static_cast<int64_t>(std::max(value, -0x1p63));
}

// As SaturatedInt(), but reaching the top of uint64.
uint64_t SaturatedUInt(double value) {
  if (value >= 0x1p64) return std::numeric_limits<uint64_t>::max();
  return value >= 0x1p63 ? static_cast<uint64_t>(value) : SaturatedInt(value);
}

void RequireCount(const Tensor& tensor, size_t count) {
  if (std::cmp_not_equal(count, tensor.elements())) {
    Fail("shape %s holds %d values, but %d are given", ToString(tensor.dims()), tensor.elements(),
         count);
  }
}

}  // namespace

std::string ToString(const Dims& dims) { return "[" + absl::StrJoin(dims, ",") + "]"; }

int64_t ByteCount(DType dtype, const Dims& dims) {
  int64_t bytes = ByteWidth(dtype);
  bool empty = false;
  for (const int64_t dim : dims) {
    if (dim < 0) Fail("shape %s has a negative dimension", ToString(dims));
    empty |= dim == 0;
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(dim, 1), &bytes)) {
      Fail("shape %s is too large to address", ToString(dims));
    }
  }
  return empty ? 0 : bytes;
}

Tensor::Tensor(DType dtype, Dims dims)
    : dtype_(dtype), dims_(std::move(dims)), bytes_(Bytes::Allocate(ByteCount(dtype_, dims_))) {}

Tensor::Tensor(DType dtype, Dims dims, Bytes bytes)
    : dtype_(dtype), dims_(std::move(dims)), bytes_(std::move(bytes)) {
  if (std::cmp_not_equal(bytes_.size(), ByteCount(dtype_, dims_))) {
    Fail("a %s%s tensor takes %d bytes, but %d are given", Name(dtype_), ToString(dims_),
         ByteCount(dtype_, dims_), bytes_.size());
  }
  if (reinterpret_cast<uintptr_t>(bytes_.data()) % ByteWidth(dtype_) != 0) {
    bytes_ = Bytes::CopyOf(bytes_.view());
  }
}

Tensor Tensor::ShapeOnly(DType dtype, Dims dims) {
  const int64_t bytes = ByteCount(dtype, dims);
  return {dtype, std::move(dims), Bytes(nullptr, bytes, nullptr)};
}

Tensor Tensor::FromDoubles(DType dtype, Dims dims, const std::vector<double>& values) {
  Tensor tensor(dtype, std::move(dims));
  RequireCount(tensor, values.size());
  for (int64_t i = 0; i < tensor.elements(); ++i) tensor.SetDouble(i, values[i]);
  return tensor;
}

Tensor Tensor::FromInts(DType dtype, Dims dims, const std::vector<int64_t>& values) {
  Tensor tensor(dtype, std::move(dims));
  RequireCount(tensor, values.size());
  for (int64_t i = 0; i < tensor.elements(); ++i) tensor.SetInt(i, values[i]);
  return tensor;
}

double Tensor::DoubleAt(int64_t i) const {
  switch (dtype_) {
    case DType::kFloat16: return HalfToFloat(As<uint16_t>()[i]);
    case DType::kFloat32: return As<float>()[i];
    case DType::kFloat64: return As<double>()[i];
    case DType::kUInt64: return static_cast<double>(As<uint64_t>()[i]);
    default: return static_cast<double>(IntAt(i));
  }
}

int64_t Tensor::IntAt(int64_t i) const {
  switch (dtype_) {
    case DType::kBool: return As<uint8_t>()[i] != 0 ? 1 : 0;
    case DType::kInt8: return As<int8_t>()[i];
    case DType::kInt16: return As<int16_t>()[i];
    case DType::kInt32: return As<int32_t>()[i];
    case DType::kUInt8: return As<uint8_t>()[i];
    case DType::kUInt16: return As<uint16_t>()[i];
    case DType::kUInt32: return As<uint32_t>()[i];
    case DType::kInt64:
    case DType::kUInt64: return As<int64_t>()[i];
    default: return SaturatedInt(DoubleAt(i));
  }
}

void Tensor::SetDouble(int64_t i, double value) {
  switch (dtype_) {
    case DType::kFloat16: AsMutable<uint16_t>()[i] = DoubleToHalf(value); break;
    case DType::kFloat32: AsMutable<float>()[i] = static_cast<float>(value); break;
    case DType::kFloat64: AsMutable<double>()[i] = value; break;
    case DType::kUInt64: AsMutable<uint64_t>()[i] = SaturatedUInt(value); break;
    case DType::kBool: SetInt(i, value != 0 ? 1 : 0); break;
    default: SetInt(i, SaturatedInt(value));
  }
}

void Tensor::SetInt(int64_t i, int64_t value) {
  if (IsFloat(dtype_)) {
    // Going to float32 by way of double would round twice.
    SetDouble(i,
              dtype_ == DType::kFloat32 ? static_cast<float>(value) : static_cast<double>(value));
    return;
  }
  if (dtype_ == DType::kBool) value = value != 0 ? 1 : 0;
  switch (ByteWidth(dtype_)) {
    case 1: AsMutable<uint8_t>()[i] = static_cast<uint8_t>(value); break;
    case 2: AsMutable<uint16_t>()[i] = static_cast<uint16_t>(value); break;
    case 4: AsMutable<uint32_t>()[i] = static_cast<uint32_t>(value); break;
    default: AsMutable<int64_t>()[i] = value;
  }
}

Tensor Tensor::Reshaped(Dims dims) const { return {dtype_, std::move(dims), bytes_}; }

bool operator==(const Tensor& a, const Tensor& b) {
  return a.dtype_ == b.dtype_ && a.dims_ == b.dims_ && a.bytes_.view() == b.bytes_.view();
}

}  // namespace ferry
