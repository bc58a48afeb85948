// Size expressions, element types and tensors.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "common/dtype.h"
#include "common/size.h"
#include "common/tensor.h"
#include "tests/common/errors.h"

namespace ferry {
namespace {

using absl::StatusCode;

constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();

// A random size, with its values by plain arithmetic at a few points.
struct Expression {
  Size size;
  // None where a symbolic divisor is 0, as a size may have cancelled it.
  std::vector<std::optional<int64_t>> values;
  std::string text;
};

class RandomSizes {
 public:
  RandomSizes() {
    for (int i = 0; i < 12; ++i) {
      const int limit = i < 6 ? 3 : 40;
      points_.push_back({{"a", Below(limit)}, {"b", Below(limit)}, {"c", Below(limit)}});
    }
  }

  const std::vector<SymbolValues>& points() const { return points_; }

  Expression Next(int depth) {
    if (depth == 0 || Below(6) == 0) return Leaf();
    const Expression x = Next(depth - 1);
    const char operation = "++-**///%<>"[Below(11)];
    const Expression y = Next(operation == '*' || Below(2) == 0 ? depth / 2 : depth - 1);
    Expression result{
        Combine(operation, x.size, y.size), {}, "(" + x.text + operation + y.text + ")"};
    const bool divides = operation == '/' || operation == '%';
    for (size_t i = 0; i < points_.size(); ++i) {
      const bool known =
          x.values[i] && y.values[i] && !(divides && y.values[i] == 0 && !y.size.constant());
      result.values.push_back(known ? std::optional(Plain(operation, *x.values[i], *y.values[i]))
                                    : std::nullopt);
    }
    return result;
  }

 private:
  int Below(int limit) { return static_cast<int>(random_() % limit); }

  Expression Leaf() {
    if (Below(5) < 2) {
      const int64_t constant = Below(13) - 4;
      return {constant, std::vector(points_.size(), std::optional(constant)),
              std::to_string(constant)};
    }
    const std::string name(1, "abc"[Below(3)]);
    Expression leaf{Size::Symbol(name), {}, name};
    for (const SymbolValues& point : points_) leaf.values.emplace_back(point.at(name));
    return leaf;
  }

  static Size Combine(char operation, const Size& x, const Size& y) {
    switch (operation) {
      case '+': return x + y;
      case '-': return x - y;
      case '*': return x * y;
      case '/': return x / y;
      case '%': return x % y;
      case '<': return Min(x, y);
      default: return Max(x, y);
    }
  }

  static int64_t Plain(char operation, int64_t x, int64_t y) {
    const int64_t quotient = y == 0 ? 0 : std::llround(std::floor(static_cast<long double>(x) / y));
    switch (operation) {
      case '+': return x + y;
      case '-': return x - y;
      case '*': return x * y;
      case '/': return quotient;
      case '%': return x - (quotient * y);
      case '<': return std::min(x, y);
      default: return std::max(x, y);
    }
  }

  std::mt19937 random_{20240607};
  std::vector<SymbolValues> points_;
};

TEST(Size, AgreesWithPlainArithmetic) {
  RandomSizes sizes;
  for (int trial = 0; trial < 10'000; ++trial) {
    const Expression e = sizes.Next(4);
    for (size_t i = 0; i < e.values.size(); ++i) {
      if (!e.values[i]) continue;
      const SymbolValues& point = sizes.points()[i];
      ASSERT_EQ(e.size.Evaluate(point), e.values[i]) << e.text << " became " << ToString(e.size);
      ASSERT_EQ(e.size.Substitute({{"b", point.at("b")}}).Evaluate(point), e.values[i]) << e.text;
    }
  }
}

TEST(Size, ParsesWhatItPrints) {
  RandomSizes sizes;
  for (int trial = 0; trial < 10'000; ++trial) {
    const Size size = sizes.Next(4).size;
    const Size parsed = ParseSize(ToString(size));
    ASSERT_TRUE(parsed == size) << ToString(size) << " became " << ToString(parsed);
  }
  for (const std::string name : {"", "2x", "min", "a b", "a\"b\\", "größe", "\n"}) {
    EXPECT_EQ(ParseSize(ToString(Size::Symbol(name))).symbol(), name);
  }
  const Size n = Size::Symbol("n");
  for (const Size& size :
       {Size(kLeast), n + kLeast, n + kMost, n * kLeast, Size::Symbol("m") + n * kLeast}) {
    EXPECT_TRUE(ParseSize(ToString(size)) == size) << ToString(size);
  }
}

TEST(Size, ProvablyAtMostNeverLies) {
  RandomSizes sizes;
  int proofs = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    const Expression x = sizes.Next(3);
    const Expression y = sizes.Next(3);
    if (!ProvablyAtMost(x.size, y.size)) continue;
    ++proofs;
    for (size_t i = 0; i < x.values.size(); ++i) {
      if (!x.values[i] || !y.values[i]) continue;
      ASSERT_LE(*x.values[i], *y.values[i]) << x.text << " and " << y.text;
    }
  }
  EXPECT_GT(proofs, 1000);
}

TEST(Size, EqualSizesHaveOneForm) {
  for (const auto& [text, form] : {std::pair("(n + 1)*(n - 1) + 1", "n*n"),
                                   {"n*m*48/(n*4)", "12*m"},
                                   {"(4*n + 3)/4", "n"},
                                   {"n/2/2", "n/4"},
                                   {"min(n, n + 1)", "n"},
                                   {"max(n, m) - max(m, n)", "0"},
                                   {"-7/2", "-4"},
                                   {"n/0", "0"}}) {
    EXPECT_EQ(ToString(ParseSize(text)), form) << text;
  }
}

TEST(Size, RefusesBadTextOverflowAndUnboundSymbols) {
  for (const std::string& text : std::vector<std::string>{
           "", "n +", "(n", "n m", "min(n)", "\"n", "\"n\\", "1.5", "9223372036854775808",
           "9223372036854775807 + 1", "4294967296*4294967296*n", "-9223372036854775808/-1",
           std::string(100'000, '('), std::string(100'000, '-')}) {
    ExpectError(Catch([&] { ParseSize(text); }), StatusCode::kInvalidArgument, {});
  }
  ExpectError(Catch([] { ParseSize("n*n").Evaluate({{"n", kMost}}); }),
              StatusCode::kInvalidArgument, {"64 bits"});
  ExpectError(Catch([] { ParseSize("n + m").Evaluate({{"n", 1}}); }), StatusCode::kInvalidArgument,
              {"m + 1", "no value"});
}

TEST(DType, NamesAndWidthsAgree) {
  for (int i = 0; i <= static_cast<int>(DType::kFloat64); ++i) {
    const auto dtype = static_cast<DType>(i);
    const std::string name = Name(dtype);
    EXPECT_EQ(ParseDType(name), dtype);
    EXPECT_EQ(IsFloat(dtype), name.starts_with("float"));
    EXPECT_EQ(IsSigned(dtype), name.starts_with("int"));
    EXPECT_EQ(IsUnsigned(dtype), name.starts_with("uint"));
    EXPECT_TRUE(name == "bool" || name.ends_with(std::to_string(8 * ByteWidth(dtype)))) << name;
  }
  EXPECT_FALSE(ParseDType("float"));
}

TEST(DType, EveryHalfWidensExactlyAndTiesRoundToEven) {
  // By the definition of the format; 0x7c00 stands for 65536 here, where rounding overflows.
  const auto value = [](int bits) {
    return bits < 1024 ? std::ldexp(bits, -24)
                       : std::ldexp(1024 + (bits % 1024), (bits / 1024) - 25);
  };
  for (int bits = 0; bits < 0x7c00; ++bits) {
    const double tie = (value(bits) + value(bits + 1)) / 2;
    ASSERT_EQ(HalfToFloat(bits), value(bits));
    ASSERT_EQ(HalfToFloat(bits | 0x8000), -value(bits));
    ASSERT_EQ(DoubleToHalf(-value(bits)), bits | 0x8000);
    ASSERT_EQ(DoubleToHalf(std::nextafter(tie, 0)), bits);
    ASSERT_EQ(DoubleToHalf(tie), bits + (bits % 2));
    ASSERT_EQ(DoubleToHalf(std::nextafter(tie, 1e9)), bits + 1);
  }
  EXPECT_EQ(HalfToFloat(DoubleToHalf(-1e300)), -INFINITY);
  EXPECT_TRUE(std::isnan(HalfToFloat(DoubleToHalf(NAN))));
}

TEST(Tensor, HoldsValuesOfEveryType) {
  for (int i = 0; i <= static_cast<int>(DType::kFloat64); ++i) {
    const auto dtype = static_cast<DType>(i);
    const Tensor tensor = Tensor::FromInts(dtype, {1, 3}, {0, 1, 127});
    EXPECT_TRUE(tensor == Tensor::FromDoubles(dtype, {1, 3}, {0, 1, 127})) << Name(dtype);
    EXPECT_EQ(tensor.elements(), 3);
    EXPECT_EQ(tensor.IntAt(1), 1);
    EXPECT_EQ(tensor.DoubleAt(2), dtype == DType::kBool ? 1 : 127);
  }
}

TEST(Tensor, ConvertsExtremeValues) {
  const Tensor wide = Tensor::FromDoubles(DType::kInt64, {4}, {1e30, -1e30, NAN, -2.9});
  EXPECT_TRUE(wide == Tensor::FromInts(DType::kInt64, {4}, {kMost, kLeast, 0, -2}));
  const Tensor large = Tensor::FromDoubles(DType::kUInt64, {2}, {0x1.8p63, 1e30});
  EXPECT_EQ(large.DoubleAt(0), 0x1.8p63);
  EXPECT_EQ(large.As<uint64_t>()[1], std::numeric_limits<uint64_t>::max());
  // Rounding to a double first would make a tie of this, which would then round down.
  const int64_t past_a_tie = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
  EXPECT_EQ(Tensor::FromInts(DType::kFloat32, {}, {past_a_tie}).DoubleAt(0), 0x1p60 + 0x1p37);
}

TEST(Tensor, SharesAlignedBytesAndCopiesOthers) {
  const Bytes bytes = Bytes::CopyOf("0123456789");
  const Tensor shared(DType::kInt32, {2}, bytes.Slice(0, 8));
  EXPECT_EQ(shared.Reshaped({1, 2}).bytes().data(), bytes.data());
  EXPECT_FALSE(shared.Reshaped({1, 2}) == shared);
  const Tensor copied(DType::kInt32, {2}, bytes.Slice(1, 8));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(copied.bytes().data()) % 4, 0);
  EXPECT_EQ(copied.bytes().view(), "12345678");
}

TEST(Tensor, RefusesImpossibleShapes) {
  constexpr StatusCode kBad = StatusCode::kInvalidArgument;
  EXPECT_EQ(Tensor(DType::kInt8, {3, 0}).elements(), 0);
  ExpectError(Catch([] { return Tensor(DType::kInt8, {0, -1}); }), kBad, {"[0,-1]", "negative"});
  ExpectError(Catch([] { return Tensor(DType::kInt16, {kMost}); }), kBad, {"too large"});
  ExpectError(Catch([] { return Tensor(DType::kInt8, {kMost}); }), StatusCode::kResourceExhausted,
              {});
  ExpectError(Catch([] { return Tensor(DType::kInt8, {2}).Reshaped({3}); }), kBad, {"3 bytes"});
  ExpectError(Catch([] { return Tensor::FromInts(DType::kInt8, {2}, {1}); }), kBad, {"2 values"});
}

}  // namespace
}  // namespace ferry
