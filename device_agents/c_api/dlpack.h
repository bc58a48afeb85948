// Between DLPack's tensors and ours.

#pragma once

#include <dlpack/dlpack.h>

#include <span>
#include <string>
#include <vector>

#include "common/port.h"
#include "common/tensor.h"

namespace ferry {

DLDataType ToDLPack(DType dtype);
// A view, which is valid while `tensor` stays where it is.
DLTensor ToDLPack(Tensor& tensor);

enum class Contents : uint8_t { kNeeded, kIgnored };

// Views of the caller's memory, one for each port. `side` is "input" or "output". Throws Error for
// what a Tensor cannot view as it lies.
std::vector<Tensor> ViewsOf(const DLTensor* tensors, size_t count, std::span<const Port> ports,
                            const std::string& side, Contents contents = Contents::kNeeded);

}  // namespace ferry
