// The operators whose kernels have a form of their own: loops over data, and updates in place. The
// tests in tests/ops check their meaning; these take them to every target, and to their edges.

#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <numeric>

#include "compiler/graph/builder.h"
#include "compiler/graph/interpreter.h"
#include "tests/backends/backend.h"
#include "tests/common/errors.h"
#include "tests/compiler/testing.h"

namespace ferry {
namespace {

Tensor Ints(const std::vector<int64_t>& values, DType dtype = DType::kInt32) {
  return Tensor::FromInts(dtype, {std::ssize(values)}, values);
}

Tensor Floats(const Dims& dims) {
  std::mt19937 random(1);
  return RandomTensor(DType::kFloat32, dims, random);
}

constexpr const char* kSparseDense =
    R"(graph(%x: float32[m,6], %data: float32[e,4,2], %indices: int32[e], %indptr: int32[r]) {
         %y = sparse_dense(%x, %data, %indices, %indptr) return y = %y })";
constexpr const char* kSparseTranspose =
    R"(graph(%data: float32[e], %indices: int32[e], %indptr: int32[r]) {
         %a, %b, %c = sparse_transpose(%data, %indices, %indptr) return a = %a, b = %b, c = %c })";

TEST_P(Backend, SparseRowsMayBeEmptyOrRepeatAColumn) {
  ExpectRightOn(kSparseDense,
                {Floats({3, 6}), Floats({5, 4, 2}), Ints({2, 0, 0, 0, 1}), Ints({0, 0, 4, 4, 5})});
  ExpectRightOn(kSparseDense, {Floats({3, 6}), Floats({0, 4, 2}), Ints({}), Ints({0, 0})});
  ExpectRightOn(kSparseTranspose, {Floats({5}), Ints({2, 0, 0, 3, 0}), Ints({0, 0, 3, 3, 5})});
}

TEST_P(GpuBackend, TeamsShareRowsThatMightOutlastACapOnLoops) {
  constexpr int64_t kEntries = 70001;
  Dims columns(kEntries);
  std::iota(columns.begin(), columns.end(), 0);
  std::mt19937 random(1);
  ExpectRightOn(
      R"(graph(%x: int32[1,70001], %data: int32[70001], %indices: int32[70001], %indptr: int32[4]) {
                     %y = sparse_dense(%x, %data, %indices, %indptr) return y = %y })",
      {RandomTensor(DType::kInt32, {1, kEntries}, random),
       RandomTensor(DType::kInt32, {kEntries}, random), Ints(columns), Ints({0, 2, 2, kEntries})});
  ExpectRight(
      R"(graph(%x: int32[1,2,271,270], %w: int32[2,1,270,270]) { %y = conv(%x, %w; groups=2) return y = %y })");
}

TEST_P(Backend, FewBitProductsCountBitsInVectors) {
  ExpectRight(R"(graph(%x: uint8[m,70], %w: uint8[19,70], %a: float32[m,64], %b: float32[9,64]) {
                   %1 = bitserial_dense(%x, %w; data_bits=2, weight_bits=2, unipolar=1)
                   %2 = binarize_pack(%a) %3 = binarize_pack(%b) %4 = binary_dense(%2, %3)
                   return y = %1, z = %4 })",
              {{{"m", 5}}});
}

TEST_P(Backend, ScatterTakesMoreStepsThanAThreadMayLoopOver) {
  ExpectRight(R"(graph(%x: int32[5,2], %i: int32[70001], %u: int32[70001,2]) {
                   %y = scatter(%x, %i, %u) return y = %y })");
}

TEST_P(Backend, AnIndexOutsideItsTableIsAnErrorWhateverItsSize) {
  const auto expect_errors = [&](const std::string& text,
                                 const std::vector<std::vector<Tensor>>& all_inputs) {
    const Module module = OrThrow(CompileText(ToString(Parse(text)), targets()[0]));
    for (const std::vector<Tensor>& inputs : all_inputs) {
      SCOPED_TRACE(text);
      ExpectError(RunModule(module, inputs), absl::StatusCode::kInvalidArgument,
                  {"is out of range"});
      EXPECT_THAT(ErrorOf([&] { Interpret(Parse(text), inputs); }),
                  testing::HasSubstr("is out of range"));
    }
  };
  // The first two would be in range if they were cut to 32 bits.
  const auto each_bad = [](const auto& make, std::vector<int64_t> bad) {
    std::vector<std::vector<Tensor>> all;
    for (const int64_t index : Join(bad, {int64_t{1} << 32, INT64_MIN, INT32_MAX, 3})) {
      all.push_back(make(Ints({0, index}, DType::kInt64)));
    }
    return all;
  };
  const auto after_table = [](const Tensor& indices) {
    return std::vector{Floats({2, 3}), indices};
  };
  for (const std::string call : {"gather(%x, %i; axis=1)", "scatter(%x, %i, %u; axis=1)"}) {
    expect_errors("graph(%x: float32[2,3], %i: int64[2]) { %u = ones(shape=[2,2]) %y = " + call +
                      " return y = %y }",
                  each_bad(after_table, {-4}));
  }
  expect_errors("graph(%x: float32[2,3], %i: int64[2]) { %y = nll_loss(%x, %i) return y = %y }",
                each_bad(after_table, {-1, -99}));

  std::vector<std::vector<Tensor>> products;
  std::vector<std::vector<Tensor>> transposes;
  for (const auto& [indices, indptr] :
       std::vector<std::pair<Dims, Dims>>{{{0, 3}, {0, 1, 2, 2}},
                                          {{-1, 0}, {0, 1, 2, 2}},
                                          {{INT32_MAX, 0}, {0, 1, 2, 2}},
                                          {{0, 1}, {0, 1, 2, 3}},
                                          {{0, 1}, {0, 2, 1, 2}},
                                          {{0, 1}, {INT32_MIN, 0, 1, 2}}}) {
    products.push_back({Floats({2, 6}), Floats({2, 4, 2}), Ints(indices), Ints(indptr)});
    transposes.push_back({Floats({2}), Ints(indices), Ints(indptr)});
  }
  // Each of these has an entry that is in no row.
  for (const Dims& indptr : {Dims{1, 1, 2}, Dims{0, 1, 1}})
    transposes.push_back({Floats({2}), Ints({0, 1}), Ints(indptr)});
  expect_errors(kSparseDense, products);
  expect_errors(kSparseTranspose, transposes);
}

template <typename Real, typename Bits>
void ExpectExactRemainders(DType dtype, const Target& target) {
  constexpr int64_t kCount = 4099;
  std::vector<Tensor> inputs = {{dtype, {kCount}}, {dtype, {kCount}}};
  std::mt19937_64 random(1);
  // Of every magnitude, but clear of the denormals that a device may flush.
  const Real least = std::numeric_limits<Real>::min() / std::numeric_limits<Real>::epsilon();
  for (Tensor& input : inputs) {
    for (Real& x : input.AsMutable<Real>()) {
      x = std::bit_cast<Real>(static_cast<Bits>(random()));
      if (!std::isfinite(x) || std::abs(x) < least) x = static_cast<Real>(random() % 99 + 1) / 8;
    }
  }
  const std::string text = absl::StrFormat(
      "ferry 1 graph(%%a: %s[n], %%b: %s[n]) { %%y = mod(%%a, %%b) return y = %%y }", Name(dtype),
      Name(dtype));
  const Tensor got = OrThrow(RunModule(OrThrow(CompileText(text, target)), inputs))[0];
  for (int64_t i = 0; i < kCount; ++i) {
    ASSERT_EQ(got.DoubleAt(i), std::fmod(inputs[0].DoubleAt(i), inputs[1].DoubleAt(i))) << i;
  }
}

TEST_P(Backend, ArithmeticRemaindersOfFloatsAreExact) {
  const Target& target = targets()[0];
  ExpectExactRemainders<float, uint32_t>(DType::kFloat32, target);
  if (!target.gpu || target.Has("float64"))
    ExpectExactRemainders<double, uint64_t>(DType::kFloat64, target);
}

}  // namespace
}  // namespace ferry
