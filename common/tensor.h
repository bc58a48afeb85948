// Tensors in host memory.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/bytes.h"
#include "common/dtype.h"

namespace ferry {

using Dims = std::vector<int64_t>;

// "[1,3,224,224]".
std::string ToString(const Dims& dims);

// The bytes that a tensor of this type takes. Throws Error on a negative dimension or an overflow.
int64_t ByteCount(DType dtype, const Dims& dims);

// A dense, row-major, little-endian array, aligned at least to its element. Copies share storage.
class Tensor {
 public:
  // An empty float32 vector.
  Tensor() = default;
  // Uninitialised. Throws as ByteCount() and Bytes::Allocate() do.
  Tensor(DType dtype, Dims dims);
  // Shares `bytes`, or copies them if they are misaligned. Throws Error if their count is wrong.
  Tensor(DType dtype, Dims dims, Bytes bytes);

  // Stands for a tensor whose elements are elsewhere. They must not be read.
  static Tensor ShapeOnly(DType dtype, Dims dims);
  // Each converts `values` to `dtype`; there must be one for each element.
  static Tensor FromDoubles(DType dtype, Dims dims, const std::vector<double>& values);
  static Tensor FromInts(DType dtype, Dims dims, const std::vector<int64_t>& values);

  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  int64_t elements() const { return static_cast<int64_t>(bytes_.size()) / ByteWidth(dtype_); }
  const Bytes& bytes() const { return bytes_; }
  std::byte* mutable_data() { return bytes_.mutable_data(); }

  // T must have the width of an element.
  template <typename T>
  std::span<const T> As() const {
    return {reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }
  template <typename T>
  std::span<T> AsMutable() {
    return {reinterpret_cast<T*>(bytes_.mutable_data()), bytes_.size() / sizeof(T)};
  }

  // Element `i` in row-major order, whatever the type. A uint64 passes through int64_t bit for bit.
  double DoubleAt(int64_t i) const;
  int64_t IntAt(int64_t i) const;
  void SetDouble(int64_t i, double value);
  void SetInt(int64_t i, int64_t value);

  Tensor Reshaped(Dims dims) const;
  // With storage of its own.
  Tensor Copy() const { return {dtype_, dims_, Bytes::CopyOf(bytes_.view())}; }

  // Equal in type, shape and bytes.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  DType dtype_ = DType::kFloat32;
  Dims dims_ = {0};
  Bytes bytes_;
};

}  // namespace ferry
