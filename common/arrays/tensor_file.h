// ONNX's `.pb` tensor files, each of which is one TensorProto.

#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "common/bytes.h"
#include "common/tensor.h"

namespace ferry {

struct NamedTensor {
  std::string name;  // May be empty.
  Tensor tensor;
};

absl::StatusOr<NamedTensor> ParseOnnxTensor(const Bytes& contents);

}  // namespace ferry
