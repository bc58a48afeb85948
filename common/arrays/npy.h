// NumPy's .npy format, which holds one array.

#pragma once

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

// What precedes the tensor's bytes in a .npy file.
std::string NpyHeader(const Tensor& tensor);

}  // namespace ferry
