#include "client/check/compare.h"

#include <gmock/gmock.h>

#include <cmath>

namespace ferry {
namespace {

using testing::HasSubstr;

Tensor Floats(const std::vector<double>& values, DType dtype = DType::kFloat32) {
  return Tensor::FromDoubles(dtype, {std::ssize(values)}, values);
}

bool Agree(const Tensor& got, const Tensor& expected, const Tolerance& tolerance = {}) {
  return Compare(got, expected, tolerance).ok();
}

TEST(Compare, AllowsAtolPlusRtolOfTheExpectedValue) {
  const Tolerance tolerance = {.rtol = 0.25, .atol = 1};
  EXPECT_TRUE(Agree(Floats({11, -5, 1}), Floats({8, -8, 0}), tolerance));
  EXPECT_FALSE(Agree(Floats({11.01}), Floats({8}), tolerance));
  EXPECT_FALSE(Agree(Floats({-1.01}), Floats({0}), tolerance));
}

TEST(Compare, NamesTheWorstElement) {
  const Tensor expected = Floats({1, 2, 3, 4, 5, 6}).Reshaped({2, 3});
  const Difference difference =
      Compare(Floats({1, 2.5, 3, 7, 5, 6}).Reshaped({2, 3}), expected, {.rtol = 0, .atol = 0.25});
  EXPECT_EQ(difference.problem,
            "2 of 6 elements differ (rtol 0, atol 0.25); the worst, at [1,0], is 7, not 4");
  EXPECT_EQ(difference.max_error, 3);
}

TEST(Compare, NanAndInfinityAgreeOnlyWithThemselves) {
  const std::vector<double> odd = {NAN, INFINITY, -INFINITY, 1};
  for (size_t i = 0; i < odd.size(); ++i) {
    for (size_t j = 0; j < odd.size(); ++j) {
      EXPECT_EQ(Agree(Floats({odd[i]}), Floats({odd[j]}), {.rtol = 1e9, .atol = 1e9}), i == j);
    }
  }
  EXPECT_EQ(Compare(Floats({NAN, 1}), Floats({2, 1}), {}).max_error, INFINITY);
}

TEST(Compare, DefaultsFollowThePrecision) {
  EXPECT_TRUE(Agree(Floats({1.001}), Floats({1})));
  EXPECT_FALSE(Agree(Floats({1.01}), Floats({1})));
  EXPECT_TRUE(Agree(Floats({1.01}), Floats({1}), {.through_float16 = true}));
  EXPECT_TRUE(Agree(Floats({1.01}, DType::kFloat16), Floats({1})));
  EXPECT_FALSE(Agree(Floats({1.0001}, DType::kFloat64), Floats({1}, DType::kFloat64)));
}

TEST(Compare, NeitherTinyValuesNorAMaskHideAnError) {
  EXPECT_FALSE(Agree(Floats({2e-9, 0}), Floats({1e-9, 0})));
  EXPECT_TRUE(Agree(Floats({1e-9, 1e-13}), Floats({1e-9, 0})));
  EXPECT_FALSE(Agree(Floats({-1e9, 1.5}), Floats({-1e9, 1})));
}

TEST(Compare, IntegersAreExactEvenWhereDoublesAreNot) {
  const auto one = [](DType dtype, int64_t value) { return Tensor::FromInts(dtype, {}, {value}); };
  EXPECT_FALSE(
      Agree(one(DType::kInt64, INT64_MAX), one(DType::kInt64, INT64_MAX - 1), {.rtol = 1}));
  EXPECT_FALSE(Agree(one(DType::kInt64, -1), one(DType::kUInt64, -1)));
  EXPECT_TRUE(Agree(one(DType::kInt64, -7), one(DType::kInt8, -7)));
  EXPECT_TRUE(Agree(one(DType::kUInt8, 7), one(DType::kUInt8, 8), {.atol = 1}));
  EXPECT_FALSE(Agree(one(DType::kBool, 0), one(DType::kBool, 1), {.atol = 1}));
}

TEST(Compare, ShapesMustBeEqualEvenIfEmpty) {
  EXPECT_TRUE(Agree(Floats({}), Floats({})));
  EXPECT_THAT(Compare(Floats({}), Floats({}).Reshaped({0, 2}), {}).problem,
              HasSubstr("its shape is [0], not [0,2]"));
}

}  // namespace
}  // namespace ferry
