// NumPy's .npy format, which holds one array.

#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/bytes.h"
#include "common/tensor.h"

namespace ferry {

bool LooksLikeNpy(std::string_view contents);

// Reads versions 1 to 3, in either byte order and in C or Fortran order. The result shares
// `contents` where it can. Types other than those of DType are refused, pickles among them.
absl::StatusOr<Tensor> ParseNpy(const Bytes& contents);

// Reads the same arrays a few rows at a time, so that they need not fit in memory. One in Fortran
// order has no rows to read, and is held whole. This throws Error.
class NpyRows {
 public:
  // Gives the next `count` bytes of a file, or throws.
  using Stream = std::function<Bytes(size_t count)>;

  explicit NpyRows(Stream stream);
  explicit NpyRows(const Bytes& contents);

  const Dims& dims() const { return dims_; }
  // The next elements, in this shape.
  Tensor Read(const Dims& dims);

 private:
  Stream stream_;
  DType dtype_;
  Dims dims_;
  bool is_big_endian_;
};

// What precedes the tensor's bytes in a .npy file.
std::string NpyHeader(const Tensor& tensor);

}  // namespace ferry
