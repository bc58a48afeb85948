#include "common/routines.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "common/status.h"

namespace ferry {
namespace {

struct Call {
  std::span<const Tensor> in;
  std::span<const int64_t> parameters;
  absl::FunctionRef<void()> check;

  void Require(bool holds) const {
    if (!holds) Fail("a serial operator is given arguments that do not suit it");
  }
  const Tensor& Scalar(int input) const {
    Require(in[input].elements() == 1);
    return in[input];
  }
};

using Tensors = std::vector<Tensor>;

Tensor Vector(const std::vector<int64_t>& values) {
  return Tensor::FromInts(DType::kInt64, {std::ssize(values)}, values);
}

// Unsigned numbers in the order of some elements. NaN comes last, and the two zeros are one.
std::vector<uint64_t> SortKeys(const Tensor& x, int64_t first, int64_t count) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  std::vector<uint64_t> keys(count);
  for (int64_t i = 0; i < count; ++i) {
    if (!IsFloat(x.dtype())) {
      keys[i] = x.IntAt(first + i) ^ (IsSigned(x.dtype()) ? kSign : 0);
      continue;
    }
    const double value = x.DoubleAt(first + i);
    const auto bits = std::bit_cast<uint64_t>(std::abs(value));
    keys[i] = std::isnan(value) ? UINT64_MAX : (value < 0 ? kSign - bits : kSign + bits);
  }
  return keys;
}

std::vector<int64_t> Positions(int64_t count) {
  std::vector<int64_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

Tensors Extent(const Call& c) {
  const int64_t size = c.Scalar(0).IntAt(0);
  if (size < 0) Fail("a size that is computed from data comes to %d", size);
  return {Tensor(DType::kUInt8, {size, 0})};
}

Tensors Nonzero(const Call& c) {
  const Tensor& x = c.in[0];
  c.Require(x.dtype() == DType::kBool);
  const std::span<const uint8_t> flags = x.As<uint8_t>();
  const int64_t count = std::ssize(flags) - std::ranges::count(flags, 0);
  Tensor result(DType::kInt64, {x.rank(), count});
  const std::span<int64_t> out = result.AsMutable<int64_t>();
  Dims place(x.rank());
  for (int64_t found = 0; const uint8_t flag : flags) {
    for (int axis = 0; flag != 0 && axis < x.rank(); ++axis)
      out[(axis * count) + found] = place[axis];
    found += flag != 0 ? 1 : 0;
    for (int axis = x.rank() - 1; axis >= 0 && ++place[axis] == x.dims()[axis]; --axis)
      place[axis] = 0;
  }
  return {result};
}

Tensors TopIndices(const Call& c) {
  const Tensor& x = c.in[0];
  c.Require(x.rank() > 0);
  Dims dims = x.dims();
  const int64_t k = c.Scalar(1).IntAt(0);
  const int64_t length = std::exchange(dims.back(), k);
  if (k < 0 || k > length) Fail("k is %d, but the axis has %d elements", k, length);
  Tensor result(DType::kInt64, dims);
  for (int64_t row = 0; row * k < result.elements(); ++row) {
    c.check();
    std::vector<uint64_t> keys = SortKeys(x, row * length, length);
    for (uint64_t& key : keys) key = c.parameters[0] != 0 ? ~key : key;
    std::vector<int64_t> order = Positions(length);
    std::ranges::partial_sort(order, order.begin() + k, {},
                              [&](int64_t i) { return std::pair(keys[i], i); });
    std::copy_n(order.begin(), k, result.AsMutable<int64_t>().begin() + (row * k));
  }
  return {result};
}

Tensors UniqueRows(const Call& c) {
  const Tensor& x = c.in[0];
  c.Require(x.rank() == 2);
  const std::vector<uint64_t> keys = SortKeys(x, 0, x.elements());
  const auto row = [&](int64_t i) { return std::span(keys).subspan(i * x.dims()[1], x.dims()[1]); };
  std::vector<int64_t> order = Positions(x.dims()[0]);
  std::ranges::stable_sort(order, std::ranges::lexicographical_compare, row);
  std::vector<int64_t> firsts;
  std::vector<int64_t> first_of(order.size());
  for (const int64_t i : order) {
    if (firsts.empty() || !std::ranges::equal(row(i), row(firsts.back()))) firsts.push_back(i);
    first_of[i] = firsts.back();
  }
  if (c.parameters[0] == 0) std::ranges::sort(firsts);

  std::vector<int64_t> which(order.size());
  std::vector<int64_t> counts(firsts.size());
  for (int64_t k = 0; k < std::ssize(firsts); ++k) which[firsts[k]] = k;
  for (size_t i = 0; i < which.size(); ++i) ++counts[which[i] = which[first_of[i]]];
  return {Vector(firsts), Vector(which), Vector(counts)};
}

struct Box {
  Box(const float* numbers, bool centred) {
    for (int k = 0; k < 2; ++k) {
      const float a = numbers[k];
      const float b = numbers[k + 2];
      low[k] = centred ? a - (b / 2) : std::min(a, b);
      high[k] = centred ? a + (b / 2) : std::max(a, b);
    }
  }
  float Area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  std::array<float, 2> low{}, high{};
};

// The intersection over the union.
float Overlap(const Box& a, const Box& b) {
  float shared = 1;
  for (int k = 0; k < 2; ++k)
    shared *= std::max(std::min(a.high[k], b.high[k]) - std::max(a.low[k], b.low[k]), 0.0F);
  return shared > 0 ? shared / (a.Area() + b.Area() - shared) : 0;
}

Tensors NonMaxSuppression(const Call& c) {
  const Tensor& boxes = c.in[0];
  const Tensor& scores = c.in[1];
  c.Require(boxes.dtype() == DType::kFloat32 && scores.dtype() == DType::kFloat32 &&
            scores.rank() == 3 && boxes.dims() == Dims{scores.dims()[0], scores.dims()[2], 4});
  const int64_t most = c.Scalar(2).IntAt(0);
  const auto overlap = static_cast<float>(c.Scalar(3).DoubleAt(0));
  const double least = c.Scalar(4).DoubleAt(0);
  const int64_t classes = scores.dims()[1];
  const int64_t count = scores.dims()[2];
  std::vector<int64_t> selected;
  for (int64_t row = 0; row * count < scores.elements(); ++row) {
    const float* score = &scores.As<float>()[row * count];
    std::vector<int64_t> order = Positions(count);
    std::erase_if(order, [&](int64_t i) { return !(score[i] > least); });
    std::ranges::stable_sort(order, std::greater<>(), [&](int64_t i) { return score[i]; });
    std::vector<Box> kept;
    for (const int64_t i : order) {
      if (std::ssize(kept) >= most) break;
      const Box box(&boxes.As<float>()[((row / classes * count) + i) * 4], c.parameters[0] != 0);
      if (std::ranges::any_of(kept,
                              [&](const Box& other) { return Overlap(box, other) > overlap; }))
        continue;
      c.check();
      kept.push_back(box);
      selected.insert(selected.end(), {row / classes, row % classes, i});
    }
  }
  return {Vector(selected).Reshaped({std::ssize(selected) / 3, 3})};
}

// By elimination, with the largest pivot of each column.
double DeterminantOf(std::vector<std::vector<double>> rows, const Call& c) {
  double product = 1;
  for (auto top = rows.begin(); top != rows.end() && product != 0; ++top) {
    c.check();
    const size_t k = top - rows.begin();
    const auto pivot = std::ranges::max_element(top, rows.end(), {},
                                                [&](const auto& row) { return std::abs(row[k]); });
    product *= pivot == top ? (*pivot)[k] : -(*pivot)[k];
    std::swap(*top, *pivot);
    for (auto row = top + 1; row != rows.end(); ++row) {
      const double factor = (*row)[k] / (*top)[k];
      for (size_t j = k; j < rows.size(); ++j) (*row)[j] -= factor * (*top)[j];
    }
  }
  return product;
}

Tensors Determinant(const Call& c) {
  const Tensor& x = c.in[0];
  c.Require(x.rank() >= 2 && x.dims().back() == x.dims().end()[-2]);
  const int64_t size = x.dims().back();
  Tensor result(x.dtype(), {x.dims().begin(), x.dims().end() - 2});
  for (int64_t matrix = 0, next = 0; matrix < result.elements(); ++matrix) {
    std::vector rows(size, std::vector<double>(size));
    for (std::vector<double>& row : rows)
      std::ranges::generate(row, [&] { return x.DoubleAt(next++); });
    result.SetDouble(matrix, DeterminantOf(std::move(rows), c));
  }
  return {result};
}

struct Routine {
  std::string_view name;
  size_t inputs, parameters;
  Tensors (*run)(const Call&);
};

constexpr auto kRoutines = std::to_array<Routine>({
    {"determinant", 1, 0, Determinant},
    {"extent", 1, 0, Extent},
    {"non_max_suppression", 5, 1, NonMaxSuppression},
    {"nonzero", 1, 0, Nonzero},
    {"top_indices", 2, 1, TopIndices},
    {"unique_rows", 1, 1, UniqueRows},
});

}  // namespace

std::vector<Tensor> RunRoutine(std::string_view name, std::span<const Tensor> inputs,
                               std::span<const int64_t> parameters,
                               absl::FunctionRef<void()> check) {
  const auto* routine = std::ranges::find(kRoutines, name, &Routine::name);
  if (routine == kRoutines.end())
    Unsupported("this runtime has no serial operator \"%s\"; upgrade it", name);
  const Call call{inputs, parameters, check};
  call.Require(inputs.size() == routine->inputs && parameters.size() == routine->parameters);
  return routine->run(call);
}

}  // namespace ferry
