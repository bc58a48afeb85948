#include "compiler/loop/index.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "compiler/loop/print.h"
#include "compiler/loop/rewrite.h"
#include "gtest/gtest.h"

namespace ferry::loop {
namespace {

using Ints = std::vector<int64_t>;

int64_t RoundedDown(int64_t a, int64_t b) { return std::floor(static_cast<double>(a) / b); }

// Values for the symbols n and m, and for three variables and a lane.
struct Point {
  SymbolValues symbols;
  std::map<const ExprNode*, int64_t> variables;
  int64_t lane = 0;
};

// Reads a simplified expression as it stands, and tests the range of each of its parts.
int64_t ValueAt(const Expr& expr, const Point& point) {
  Ints a;
  for (const Expr& arg : expr->args) a.push_back(ValueAt(arg, point));
  int64_t value = 0;
  switch (expr.opcode()) {
    case Opcode::kConstant: return expr->integer;
    case Opcode::kVariable: return point.variables.at(expr.get());
    case Opcode::kLane: return point.lane;
    case Opcode::kLinear:
      a.push_back(1);
      for (size_t i = 0; i < a.size(); ++i) value += a[i] * expr->sizes[i].Evaluate(point.symbols);
      break;
    case Opcode::kMul: value = a[0] * a[1]; break;
    case Opcode::kDiv: value = RoundedDown(a[0], a[1]); break;
    case Opcode::kMin: value = std::min(a[0], a[1]); break;
    case Opcode::kMax: value = std::max(a[0], a[1]); break;
    case Opcode::kEqual: return a[0] == a[1];
    case Opcode::kLess: return a[0] < a[1];
    case Opcode::kLessEqual: return a[0] <= a[1];
    case Opcode::kSelect: value = a[0] ? a[1] : a[2]; break;
    default: ADD_FAILURE() << "not an index: " << ToString(expr);
  }
  const auto& [low, high] = expr->range;
  EXPECT_TRUE((!low || low->Evaluate(point.symbols) <= value) &&
              (!high || value <= high->Evaluate(point.symbols)))
      << ToString(expr) << " is " << value << ", outside its range";
  return value;
}

// Builds a random expression twice: through the simplifier, and in plain integers at some points.
class Generator {
 public:
  struct Sample {
    Expr expr;
    Ints values;
  };

  explicit Generator(int seed) : random_(seed), symbolic_(seed % 2 == 0), points_(12) {
    for (Point& point : points_) point = {{{"n", 1 + Below(6)}, {"m", 1 + Below(4)}}, {}, Below(4)};
    for (Expr& variable : variables_) {
      const Size extent = PositiveSize();
      variable = IndexVariable("i", extent);
      for (Point& point : points_) {
        const int64_t count = extent.Evaluate(point.symbols);
        point.variables[variable.get()] = Below(3) == 0 ? count - 1 : Below(count);
      }
    }
  }

  const std::vector<Point>& points() const { return points_; }

  Sample Make(int depth) {
    if (depth == 0) return Leaf();
    const Sample a = Make(depth - 1);
    const Sample b = Make(Below(depth));
    const Sample size = Plain(PositiveSize());
    const auto remainder = [](int64_t x, int64_t y) { return x - (RoundedDown(x, y) * y); };
    switch (Below(14)) {
      case 0: return Join(a.expr - b.expr, a, b, std::minus<>());
      case 1: return Join(a.expr * b.expr, a, b, std::multiplies<>());
      case 2: return Join(Min(a.expr, b.expr), a, b, std::ranges::min);
      case 3: return Join(Max(a.expr, b.expr), a, b, std::ranges::max);
      case 4: return Join(Select(a.expr < b.expr, 1, 0), a, b, std::less<>());
      case 5: return Join(Select(a.expr >= b.expr, 1, 0), a, b, std::greater_equal<>());
      case 6: return Join(Select(Equal(a.expr, b.expr), 1, 0), a, b, std::equal_to<>());
      case 7: return Join(Abs(a.expr), a, a, [](int64_t x, int64_t) { return std::abs(x); });
      case 8:
      case 9: return Join(a.expr / size.expr, a, size, RoundedDown);
      case 10: return Join(a.expr % size.expr, a, size, remainder);
      case 11: return Join(a.expr + b.expr, a, b, std::plus<>());
      default: {
        const Sample scaled = Join(a.expr * size.expr, a, size, std::multiplies<>());
        return Join(scaled.expr + b.expr, scaled, b, std::plus<>());
      }
    }
  }

 private:
  int64_t Below(int64_t count) { return random_() % count; }

  Size PositiveSize() {
    const Size n = Size::Symbol("n");
    const Size m = Size::Symbol("m");
    const Shape choices = {1, 2, 3, 4, 6, 12, n, m, 2 * n, n * m, n + 1, (n + 1) / 2, 2 * n - 1};
    return choices[Below(symbolic_ ? choices.size() : 6)];
  }

  Sample Plain(const Expr& leaf) const {
    Sample sample{leaf};
    for (const Point& point : points_) sample.values.push_back(ValueAt(leaf, point));
    return sample;
  }

  Sample Leaf() {
    switch (Below(7)) {
      case 0: return Plain(PositiveSize() - Below(5));
      case 1: return Plain(Lane(4));
      default: return Plain(variables_[Below(3)]);
    }
  }

  template <typename Function>
  static Sample Join(const Expr& expr, const Sample& a, const Sample& b, Function function) {
    Sample sample{expr};
    for (size_t i = 0; i < a.values.size(); ++i) {
      sample.values.push_back(function(a.values[i], b.values[i]));
    }
    return sample;
  }

  std::mt19937 random_;
  bool symbolic_;
  std::vector<Point> points_;
  Expr variables_[3];
};

TEST(IndexSimplifier, KeepsTheValuesOfRandomExpressions) {
  for (int seed = 0; seed < 4000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Generator generator(seed);
    const auto [expr, values] = generator.Make(1 + (seed / 2 % 4));
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_EQ(ValueAt(expr, generator.points()[i]), values[i]) << ToString(expr);
    }
  }
}

// NOLINTBEGIN(bugprone-throwing-static-initialization): a failure here would fail the tests.
const Size kN = Size::Symbol("n");
const Size kM = Size::Symbol("m");

const std::vector<Shape> kShapes = {{},
                                    {1},
                                    {7},
                                    {1, 5, 1, 3},
                                    {2, 3, 5, 7},
                                    {kN, 3, 4},
                                    {3, kN, kM},
                                    {kN, 1, kM, 2},
                                    {2, kN + 1, kM + 2},
                                    {kM, (kN + 1) / 2, 3}};
// NOLINTEND(bugprone-throwing-static-initialization)

TEST(IndexSimplifier, JoinsWhatUnflattenCuts) {
  for (const Shape& shape : kShapes) {
    const Expr offset = IndexOver({Product(shape)})[0];
    const Expr joined = Flatten(Unflatten(offset, shape), shape);
    EXPECT_TRUE(Same(joined, offset)) << ferry::ToString(shape) << ": " << ToString(joined);
  }
}

TEST(IndexSimplifier, CutsWhatFlattenJoins) {
  for (const Shape& shape : kShapes) {
    const Index index = IndexOver(shape);
    EXPECT_TRUE(std::ranges::equal(Unflatten(Flatten(index, shape), shape), index, Same))
        << ferry::ToString(shape);
  }
}

TEST(IndexSimplifier, DecidesWhatRangesShow) {
  const Expr i = IndexVariable("i", kN);
  const Expr j = IndexVariable("j", 4);
  EXPECT_TRUE((i * 4 + j < 4 * kN).Is(true));
  EXPECT_TRUE((j - 4 >= 0).Is(false));
  EXPECT_TRUE(Equal(i, kN).Is(false));
  EXPECT_EQ((i + 1 < kN).opcode(), Opcode::kLess);
  EXPECT_TRUE(Same(Clamp(j, 0, 3), j));
  EXPECT_TRUE(Same((i * 4 + j) / 8, i / 2));
}

TEST(IndexSimplifier, FindsStridesAndDenseVectors) {
  const Index i = IndexOver({kM, kN, 16});
  const Expr offset = Flatten(i, {kM, kN, 16});
  EXPECT_EQ(StrideOf(offset, i[0]), 16 * kN);
  EXPECT_EQ(StrideOf(i[1], i[0]), Size(0));
  EXPECT_EQ(StrideOf(i[0] / 3, i[0]), std::nullopt);
  EXPECT_TRUE(Same(DenseBase(Substitute(offset, {{i[2], 8 + Lane(8)}})).value(),
                   (i[0] * kN + i[1]) * 16 + 8));
  EXPECT_FALSE(DenseBase(Substitute(offset, {{i[1], Lane(8)}})));
  EXPECT_FALSE(DenseBase((i[2] + Lane(8)) % 16));
}

}  // namespace
}  // namespace ferry::loop
