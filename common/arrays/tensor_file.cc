#include "common/arrays/tensor_file.h"

#include "common/arrays/stored_tensor.h"
#include "common/status.h"

namespace ferry {

absl::StatusOr<NamedTensor> ParseOnnxTensor(const Bytes& contents) {
  return Catch([&] {
    const auto stored = onnx_import::StoredTensor::Dense(contents);
    if (stored.element_type() == 0) Fail("it names no element type");
    if (!stored.locations().empty()) Fail("its elements are in another file; save it whole");
    onnx_import::ExternalData none({});
    return NamedTensor{stored.name(), stored.Load(none)};
  });
}

}  // namespace ferry
