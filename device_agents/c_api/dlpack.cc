#include "device_agents/c_api/dlpack.h"

#include <utility>

#include "common/status.h"
#include "device_agents/c_api/ferry.h"

namespace ferry {
namespace {

DType FromDLPack(const DLDataType& type) {
  for (const DType dtype : kAllDTypes) {
    const DLDataType known = ToDLPack(dtype);
    if (type.code == known.code && type.bits == known.bits && type.lanes == 1) return dtype;
  }
  Fail("its type (code %d, %d bits, %d lanes) is not a plain number or a bool", type.code,
       type.bits, type.lanes);
}

// The stride of an axis with one element means nothing.
bool IsDense(const DLTensor& tensor) {
  int64_t stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0 && tensor.strides != nullptr; --axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != stride) return false;
    stride *= tensor.shape[axis];
  }
  return true;
}

Tensor ViewOf(const DLTensor& tensor, Contents contents) {
  const DType dtype = FromDLPack(tensor.dtype);
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) Fail("it has no shape");
  Dims dims(tensor.shape, tensor.shape + tensor.ndim);
  const int64_t bytes = ByteCount(dtype, dims);
  if (bytes > Bytes::kMaxSize) {
    throw Error(absl::StatusCode::kResourceExhausted,
                absl::StrFormat("its %d bytes are too many for a 32-bit address space", bytes));
  }
  const std::byte* data = nullptr;
  if (contents == Contents::kNeeded && bytes > 0) {
    if (tensor.device.device_type != kDLCPU) Fail("its device must be kDLCPU");
    if (tensor.data == nullptr) Fail("its data is NULL");
    if (!IsDense(tensor)) Fail("it is not dense in row-major order; pass a copy that is");
    data = static_cast<const std::byte*>(tensor.data) + tensor.byte_offset;
    if (reinterpret_cast<uintptr_t>(data) % ByteWidth(dtype) != 0) {
      Fail("its data is not aligned to %d bytes", ByteWidth(dtype));
    }
  }
  return {dtype, std::move(dims), Bytes(data, bytes, /*owner=*/nullptr)};
}

}  // namespace

DLDataType ToDLPack(DType dtype) {
  uint8_t code = FERRY_DL_BOOL;
  if (IsFloat(dtype)) code = kDLFloat;
  if (IsInteger(dtype)) code = IsSigned(dtype) ? kDLInt : kDLUInt;
  return {.code = code, .bits = static_cast<uint8_t>(8 * ByteWidth(dtype)), .lanes = 1};
}

DLTensor ToDLPack(Tensor& tensor) {
  return {.data = tensor.mutable_data(),
          .device = {kDLCPU, 0},
          .ndim = tensor.rank(),
          .dtype = ToDLPack(tensor.dtype()),
          .shape = const_cast<int64_t*>(tensor.dims().data())};
}

std::vector<Tensor> ViewsOf(const DLTensor* tensors, size_t count, std::span<const Port> ports,
                            const std::string& side, Contents contents) {
  if (tensors == nullptr) count = 0;
  if (count != ports.size()) {
    Fail("the model has %d %s(s), but %d are given", ports.size(), side, count);
  }
  std::vector<Tensor> views;
  views.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    try {
      views.push_back(ViewOf(tensors[i], contents));
    } catch (const Error& error) {
      throw Error(error.code(),
                  absl::StrFormat("%s \"%s\": %s", side, ports[i].name, error.what()));
    }
  }
  return views;
}

}  // namespace ferry
