// Tensors as the Open Inference Protocol has them. Functions here throw Error.

#pragma once

#include <memory>
#include <string>

#include "common/arrays/feeds.h"
#include "proto/inference.pb.h"

namespace ferry {

// "FP32".
std::string DatatypeOf(DType dtype);
// `input` is the tensor's name, for the error.
DType ParseDatatype(const std::string& datatype, const std::string& input);

// The bytes that its type and shape call for, which are within the limit on a request.
int64_t DeclaredBytes(const inference::InferTensor& input);

// They may share the request's memory.
Feeds FeedsOf(const std::shared_ptr<const inference::ModelInferRequest>& request);

// Gives it the name, the type and the shape.
void Describe(const std::string& name, const Tensor& tensor, inference::InferTensor& message);

// A name that a caller chose, in quotes, fit for an error.
std::string Quoted(const std::string& name);

}  // namespace ferry
