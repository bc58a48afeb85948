#include "server/serving/rows.h"

#include <algorithm>
#include <utility>

#include "common/status.h"

namespace ferry::serving {

int64_t RowsOf(const std::vector<Port>& ports, std::span<const Tensor> inputs) {
  int64_t rows = -1;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (ports[i].default_value) {
      if (inputs[i].bytes().data() != ports[i].default_value->bytes().data()) return 0;
      continue;
    }
    if (inputs[i].rank() == 0 || (rows >= 0 && inputs[i].dims()[0] != rows)) return 0;
    rows = inputs[i].dims()[0];
  }
  return std::max<int64_t>(rows, 0);
}

bool CanJoin(const Request& a, const Request& b) {
  const auto equal_rows = [](const Tensor& x, const Tensor& y) {
    return x.rank() == 0 || std::equal(x.dims().begin() + 1, x.dims().end(), y.dims().begin() + 1);
  };
  return a.rows > 0 && b.rows > 0 && std::ranges::equal(a.inputs, b.inputs, equal_rows);
}

std::vector<Tensor> JoinRows(const std::vector<Port>& ports,
                             const std::vector<std::span<const Tensor>>& parts) {
  std::vector<Tensor> joined;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].default_value) {
      joined.push_back(*ports[i].default_value);
      continue;
    }
    Dims dims = parts.front()[i].dims();
    dims[0] = 0;
    for (const auto& part : parts) dims[0] += part[i].dims()[0];
    std::byte* next = joined.emplace_back(ports[i].dtype, std::move(dims)).mutable_data();
    for (const auto& part : parts) {
      next = std::copy_n(part[i].bytes().data(), part[i].bytes().size(), next);
    }
  }
  return joined;
}

std::vector<Tensor> CutRows(std::span<const Tensor> tensors, int64_t first, int64_t count,
                            int64_t total) {
  std::vector<Tensor> cut;
  for (const Tensor& tensor : tensors) {
    if (tensor.rank() == 0 || tensor.dims()[0] != total) {
      Fail("inputs of %d rows give an output of shape %s", total, ToString(tensor.dims()));
    }
    const size_t row_bytes = tensor.bytes().size() / total;
    Dims dims = tensor.dims();
    dims[0] = count;
    cut.emplace_back(tensor.dtype(), std::move(dims),
                     tensor.bytes().Slice(first * row_bytes, count * row_bytes));
  }
  return cut;
}

}  // namespace ferry::serving
