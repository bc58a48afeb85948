// The rules of docs/arithmetic.md, and the evaluator's batching.

#include "compiler/loop/evaluate.h"

#include <cmath>
#include <cstdint>

#include "gmock/gmock.h"
#include "tests/compiler/testing.h"

namespace ferry::loop {
namespace {

using enum DType;
using testing::ElementsAre;
using testing::HasSubstr;

Tensor Scalar(const Expr& value) {
  Tensor result(value.dtype(), {});
  Evaluate(value, {}, {}, result);
  return result;
}
int64_t Int(const Expr& value) { return Scalar(value).IntAt(0); }
double Real(const Expr& value) { return Scalar(value).DoubleAt(0); }

// A float64 that no builder can fold.
Expr Opaque(double value) { return Constant(kFloat64, value) * 1; }

TEST(Arithmetic, IntegersWrap) {
  EXPECT_EQ(Int(Cast(kInt64, IntConstant(kInt8, 127) + 1)), -128);
  EXPECT_EQ(Int(Cast(kInt64, IntConstant(kUInt16, 3) - 4)), 65535);
  EXPECT_EQ(Int(IntConstant(kInt64, INT64_MAX) * 2), -2);
  EXPECT_EQ(Int(Abs(IntConstant(kInt32, INT32_MIN))), INT32_MIN);
  EXPECT_EQ(Int(Cast(kInt8, IntConstant(kInt32, 200))), -56);
}

TEST(Arithmetic, DivisionTruncatesAndNeverTraps) {
  EXPECT_EQ(Int(IntConstant(kInt32, -7) / 2), -3);
  EXPECT_EQ(Int(IntConstant(kInt32, -7) / 0), 0);
  EXPECT_EQ(Int(IntConstant(kUInt8, 7) / 0), 0);
  EXPECT_EQ(Int(IntConstant(kInt64, INT64_MIN) / -1), INT64_MIN);
  EXPECT_EQ(Int(IntConstant(kUInt64, -1) / 2), INT64_MAX);
}

TEST(Arithmetic, IndexDivisionRoundsDown) {
  const Index i = IndexOver({5});
  Tensor result(kInt64, {5});
  Evaluate((i[0] - 3) / 2, i, {}, result);
  EXPECT_THAT(ValuesOf(result), ElementsAre(-2, -1, -1, 0, 0));
}

TEST(Arithmetic, LongShiftsGiveZeroOrTheSign) {
  for (const DType dtype : {kInt8, kInt32, kInt64}) {
    for (const int amount : {8 * ByteWidth(dtype), 100, -1}) {
      EXPECT_EQ(Int(IntConstant(dtype, -5) << amount), 0);
      EXPECT_EQ(Int(IntConstant(dtype, -5) >> amount), -1);
      EXPECT_EQ(Int(IntConstant(dtype, 5) >> amount), 0);
    }
  }
  EXPECT_EQ(Int(IntConstant(kUInt64, -1) >> 63), 1);
  EXPECT_EQ(Int(IntConstant(kUInt64, -1) >> 64), 0);
}

TEST(Arithmetic, NanWinsMinAndMax) {
  const Expr nan = Constant(kFloat32, NAN);
  for (const Expr& value : {Min(nan, 1), Min(1, nan), Max(nan, 1), Max(1, nan)}) {
    EXPECT_TRUE(std::isnan(Real(value)));
  }
}

TEST(Arithmetic, FloatsSaturateAsIntegers) {
  EXPECT_EQ(Int(Cast(kInt8, Opaque(-3.9))), -3);
  EXPECT_EQ(Int(Cast(kInt8, Opaque(300))), 127);
  EXPECT_EQ(Int(Cast(kUInt32, Opaque(-1))), 0);
  EXPECT_EQ(Int(Cast(kInt64, Opaque(0x1p63))), INT64_MAX);
  EXPECT_EQ(Real(Cast(kUInt64, Opaque(0x1.8p63))), 0x1.8p63);
  EXPECT_EQ(Int(Cast(kInt32, Opaque(NAN))), 0);
  EXPECT_EQ(Int(Cast(kBool, Opaque(NAN))), 1);
  EXPECT_EQ(Int(Cast(kBool, IntConstant(kInt32, 256))), 1);
}

TEST(Arithmetic, EachResultRoundsOnce) {
  EXPECT_EQ(Real(Constant(kFloat32, 0x1p24) + 1 - (1 << 24)), 0);
  EXPECT_EQ(Real(Apply(Opcode::kRound, {Opaque(2.5)})), 2);
  // By way of a type between, each of these would fall on a tie and round down.
  EXPECT_EQ(Real(Cast(kFloat16, Opaque(1 + 0x1p-11 + 0x1p-40))), 1 + 0x1p-10);
  EXPECT_EQ(Real(Cast(kFloat32, IntConstant(kInt64, (1LL << 60) + (1LL << 36) + 1))),
            0x1p60 + 0x1p37);
}

TEST(Evaluate, ReadsAnyNonzeroByteAsTrue) {
  const Buffer x = NewBuffer("x", kBool);
  const Index i = IndexOver({3});
  const Tensor bytes(kBool, {3}, Tensor::FromInts(kUInt8, {3}, {0, 2, 255}).bytes());
  Tensor result(kInt32, {3});
  Evaluate(Load(x, i[0]), i, {{x, bytes}}, result);
  EXPECT_THAT(ValuesOf(result), ElementsAre(0, 1, 1));
}

TEST(Evaluate, TouchesOnlyWhatMasksAllow) {
  const Buffer x = NewBuffer("x", kInt32);
  const Index i = IndexOver({3});
  const std::map<Buffer, Tensor> memory = {{x, Tensor::FromInts(kInt32, {2}, {1, 7})}};
  Tensor result(kInt32, {3});
  const auto error_of = [&](const Expr& value) {
    return ErrorOf([&] { Evaluate(value, i, memory, result); });
  };
  EXPECT_THAT(error_of(Load(x, i[0])), HasSubstr("internal error: a load of element 2"));
  const Expr padded = Load(x, i[0], i[0] < 2);
  EXPECT_EQ(error_of(CheckedIndex(padded, 5, "too far")), "too far");
  Evaluate(CheckedIndex(padded, 5, "too far", !Equal(i[0], 1)), i, memory, result);
  EXPECT_THAT(ValuesOf(result), ElementsAre(1, 4, 0));
}

TEST(Evaluate, GivesEveryPositionItsValueWhicheverAxisIsBatched) {
  for (const Dims& dims :
       std::vector<Dims>{{1, 1, 1}, {257, 2, 3}, {2, 513, 3}, {3, 1, 255}, {2, 0, 2}}) {
    const Index i = IndexOver(ToShape(dims));
    const auto wide = [](const Expr& index) { return Cast(kInt64, index); };
    // The inner sum is shared, and does not depend on the outer one's variable.
    const Expr inner = Reduce(Opcode::kAdd, 3, [&](const Expr& k) { return wide(i[0] * k); });
    const Expr outer =
        Reduce(Opcode::kMax, 4, [&](const Expr& k) { return inner + wide(k * i[2]); });
    Tensor result(kInt64, dims);
    Evaluate(outer * 1000 + inner * 1000000 + wide(i[1]), i, {}, result);
    for (int64_t at = 0; at < result.elements(); ++at) {
      const int64_t a = at / dims[2] / dims[1], b = at / dims[2] % dims[1], c = at % dims[2];
      ASSERT_EQ(result.IntAt(at), (3 * a + 3 * c) * 1000 + 3 * a * 1000000 + b) << at;
    }
  }
}

}  // namespace
}  // namespace ferry::loop
