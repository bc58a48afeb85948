// Tensors as ONNX stores them, and its element types.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/arrays/external_data.h"
#include "common/tensor.h"

namespace ferry::onnx_import {

// The type that a TensorProto.DataType names, if it is supported.
std::optional<DType> ToDType(int64_t element_type);
// Its name, whether or not it is supported: "bfloat16".
std::string ElementTypeName(int64_t element_type);

// A tensor whose elements are still in the model's file, or in one beside it.
class StoredTensor {
 public:
  // These take a serialised TensorProto and SparseTensorProto. They throw Error.
  static StoredTensor Dense(Bytes message);
  static StoredTensor Sparse(const Bytes& message);

  const std::string& name() const { return name_; }
  int64_t element_type() const { return element_type_; }
  // The external files that it lies in.
  const std::vector<std::string>& locations() const { return locations_; }

  // Maps external elements, and copies the others. Throws Error.
  Tensor Load(ExternalData& external) const;

  // Whether it is dense, and holds integers of 2 or 4 bits. Load() refuses those.
  bool is_narrow() const;
  // Loads such a tensor as int8 or uint8. Throws Error.
  Tensor LoadAsBytes(ExternalData& external) const;

 private:
  struct Sparsity {
    Bytes indices;  // A serialised TensorProto.
    Dims dims;
  };

  StoredTensor() = default;

  std::string name_;
  int64_t element_type_ = 0;
  std::vector<std::string> locations_;
  Bytes values_;  // A serialised TensorProto.
  std::optional<Sparsity> sparsity_;
};

}  // namespace ferry::onnx_import
