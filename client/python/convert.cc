#include "client/python/convert.h"

#include <algorithm>
#include <vector>

#include "absl/time/clock.h"

namespace ferry::python {
namespace {

nb::dlpack::dtype DlpackType(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = IsFloat(dtype)      ? Code::Float
                    : IsSigned(dtype)   ? Code::Int
                    : IsUnsigned(dtype) ? Code::UInt
                                        : Code::Bool;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * ByteWidth(dtype)), 1};
}

}  // namespace

nb::object ToText(const std::string& bytes, const char* errors) {
  return nb::bytes(bytes.data(), bytes.size()).attr("decode")("utf-8", errors);
}

std::string FromText(nb::handle text) {
  const auto bytes = nb::cast<nb::bytes>(text.attr("encode")("utf-8", "surrogateescape"));
  return {bytes.c_str(), bytes.size()};
}

std::vector<std::string> FromTexts(const nb::list& texts) {
  std::vector<std::string> strings;
  for (const nb::handle text : texts) strings.push_back(FromText(text));
  return strings;
}

Tensor Borrow(const InputArray& array, const std::string& what) {
  const auto* dtype = std::ranges::find(kAllDTypes, array.dtype(), DlpackType);
  if (dtype == kAllDTypes.end()) Fail("%s has an unsupported type", what);
  const Dims dims(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return {*dtype, dims, Bytes(array.data(), array.nbytes(), nullptr)};
}

nb::object ToArray(Tensor tensor) {
  const std::vector<size_t> shape(tensor.dims().begin(), tensor.dims().end());
  const nb::capsule owner(new Bytes(tensor.bytes()),
                          [](void* bytes) noexcept { delete static_cast<Bytes*>(bytes); });
  return nb::ndarray<nb::numpy>(tensor.mutable_data(), shape.size(), shape.data(), owner, nullptr,
                                DlpackType(tensor.dtype()))
      .cast();
}

SymbolValues ToDims(const nb::dict& sizes) {
  SymbolValues dims;
  for (const auto [name, size] : sizes) dims[FromText(name)] = nb::cast<int64_t>(size);
  return dims;
}

nb::list ToList(const Shape& shape) {
  nb::list list;
  for (const Size& size : shape) {
    list.append(size.constant() ? nb::cast(*size.constant())
                                : ToText(size.symbol().value_or(ToString(size))));
  }
  return list;
}

bool SignalRaised() {
  thread_local absl::Time next_look;
  if (absl::Now() < next_look) return false;
  const nb::gil_scoped_acquire lock;
  if (PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0) return true;
  next_look = absl::Now() + absl::Milliseconds(100);
  return false;
}

void StopOnSignal(const std::string& /*stage*/, int /*done*/, int /*total*/) {
  if (SignalRaised()) OrThrow(absl::CancelledError("cancelled"));
}

}  // namespace ferry::python
