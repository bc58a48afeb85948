// Sweeps the expansions against the C library's long double functions. The bounds are those of
// docs/arithmetic.md. FERRY_MATH_SAMPLES sets the size of a sweep.

#include "compiler/loop/math.h"

#include <cmath>
#include <cstdlib>
#include <limits>
#include <numbers>
#include <random>
#include <string>
#include <vector>

#include "common/status.h"
#include "compiler/loop/evaluate.h"
#include "compiler/loop/rewrite.h"
#include "gtest/gtest.h"

namespace ferry::loop {
namespace {

using Real = long double;
using Doubles = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Function {
  const char* name;
  Opcode opcode;
  Real (*truth)(Real x, Real y);
  double float32_ulps, float64_ulps;
};

constexpr Function kFunctions[] = {
    {"exp", Opcode::kExp, [](Real x, Real) { return std::exp(x); }, 2.5, 2.5},
    {"log", Opcode::kLog, [](Real x, Real) { return std::log(x); }, 2, 2},
    {"sigmoid", Opcode::kSigmoid, [](Real x, Real) { return 1 / (1 + std::exp(-x)); }, 4, 4},
    {"tanh", Opcode::kTanh, [](Real x, Real) { return std::tanh(x); }, 7, 4},
    {"erf", Opcode::kErf, [](Real x, Real) { return std::erf(x); }, 8, 5},
    {"sin", Opcode::kSin, [](Real x, Real) { return std::sin(x); }, 4, 3},
    {"cos", Opcode::kCos, [](Real x, Real) { return std::cos(x); }, 4, 3},
    {"pow", Opcode::kPow, [](Real x, Real y) { return std::pow(x, y); }, 1.5, 1},
};

void PrintTo(const Function& function, std::ostream* out) { *out << function.name; }

Expr Unfused(const Expr& expr) {
  return Rewrite(expr, [](const Expr& part) {
    return part.opcode() == Opcode::kMulAdd ? part.arg(0) * part.arg(1) + part.arg(2) : part;
  });
}

// One function on one float type T, with MulAdd fused and not.
template <typename T>
class Sweep {
 public:
  using Limits = std::numeric_limits<T>;
  static constexpr DType kType = sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  static constexpr double kLastAngle = sizeof(T) == 4 ? 0x1p24 : 0x1p52;

  explicit Sweep(const Function& function) : function_(function) {}

  void Add(double x, double y = 0) {
    xs_.push_back(static_cast<T>(x));
    ys_.push_back(static_cast<T>(y));
  }

  void AddEdges() {
    Doubles edges = {NAN};
    for (const double edge :
         Doubles{0, Limits::denorm_min(), Limits::min(), 0.5, 1 - Limits::epsilon() / 2, 1,
                 1 + Limits::epsilon(), 2, 2.5, 3, 100, 1 / Limits::epsilon() + 1,
                 2 / Limits::epsilon() - 1, Limits::max(), kInfinity}) {
      edges.insert(edges.end(), {edge, -edge});
    }
    for (const double x : edges) {
      for (const double y : edges) Add(x, y);
    }
  }

  void AddRandom(int count) {
    std::mt19937_64 random(7);
    const auto within = [&](double reach) {
      return std::uniform_real_distribution<double>(-reach, reach)(random);
    };
    const double exponent_reach = std::log(Limits::max()) * 1.2;
    for (int i = 0; i < count / 8; ++i) {
      const double any = std::ldexp(within(2), static_cast<int>(within(Limits::max_exponent + 25)));
      Add(any, within(exponent_reach) / std::log(std::fabs(any)));
      const double near_one = 1 + within(0.5);
      Add(near_one, within(exponent_reach) / std::log(near_one));
      Add(within(1), within(4));
      Add(within(4), std::round(within(40)));
      Add(within(20), within(4));
      Add(within(exponent_reach), 0.5);
      const double angle = std::exp(within(std::log(kLastAngle)));
      Add(angle, within(4));
      Add(static_cast<double>(std::round(angle) * std::numbers::pi_v<Real> / 2), -1);
    }
  }

  Tensor Results(bool fused) const {
    const Dims dims = {std::ssize(xs_)};
    const Index i = IndexOver(ToShape(dims));
    const Buffer x = NewBuffer("x", kType);
    const Buffer y = NewBuffer("y", kType);
    std::vector<Expr> args = {Load(x, i[0])};
    if (function_.opcode == Opcode::kPow) args.push_back(Load(y, i[0]));
    const Expr value = ExpandMath(Apply(function_.opcode, args));
    Walk(value, [](const Expr& part) {
      EXPECT_TRUE(part.opcode() < Opcode::kExp || part.opcode() > Opcode::kPow);
    });
    Tensor result(kType, dims);
    Evaluate(
        fused ? value : Unfused(value), i,
        {{x, Tensor::FromDoubles(kType, dims, xs_)}, {y, Tensor::FromDoubles(kType, dims, ys_)}},
        result);
    return result;
  }

  void ExpectWithin(double bound) const {
    double worst = 0;
    size_t worst_at = 0;
    for (const bool fused : {true, false}) {
      const Tensor results = Results(fused);
      for (size_t i = 0; i < xs_.size(); ++i) {
        const double error = ErrorAt(results.As<T>()[i], xs_[i], ys_[i]);
        if (error > worst) std::tie(worst, worst_at) = std::pair(error, i);
      }
    }
    testing::Test::RecordProperty(Name(kType) + "_ulps", std::to_string(worst));
    EXPECT_LE(worst, bound) << absl::StrFormat("%s at %.17g, %.17g", Name(kType), xs_[worst_at],
                                               ys_[worst_at]);
  }

 private:
  double ErrorAt(T result, double x, double y) const {
    const Real truth = function_.truth(x, y);
    const bool periodic = function_.opcode == Opcode::kSin || function_.opcode == Opcode::kCos;
    if (periodic && std::fabs(x) > kLastAngle && std::isfinite(x) && !std::isnan(result)) {
      return static_cast<double>(std::fabs(result - truth) / Limits::epsilon());
    }
    return Ulps(result, truth);
  }

  // NaN, infinities and the signs of zeros must be exact.
  double Ulps(T result, Real truth) const {
    if (std::isnan(truth) || std::isnan(result)) {
      return std::isnan(truth) && std::isnan(result) ? 0 : kInfinity;
    }
    if (std::signbit(result) != std::signbit(truth)) return kInfinity;
    if (std::isinf(truth) || truth == 0) return result == truth ? 0 : kInfinity;
    if (kType == DType::kFloat32 && function_.opcode == Opcode::kSigmoid && truth < Limits::min() &&
        result == 0) {
      return 0;
    }
    // Overflow counts as one step beyond the largest number.
    const Real beyond = std::ldexp(Real{1}, Limits::max_exponent);
    const Real expected = std::min(std::fabs(truth), beyond);
    const int exponent = std::max(std::ilogb(expected), Limits::min_exponent - 1);
    return static_cast<double>(
        std::ldexp(std::fabs(std::min<Real>(std::fabs(result), beyond) - expected),
                   Limits::digits - 1 - exponent));
  }

  Function function_;
  Doubles xs_, ys_;
};

template <typename T>
void ExpectWithin(const Function& function, double bound) {
  const char* samples = std::getenv("FERRY_MATH_SAMPLES");
  Sweep<T> sweep(function);
  sweep.AddEdges();
  sweep.AddRandom(samples != nullptr ? std::stoi(samples) : 40000);
  sweep.ExpectWithin(bound);
}

using ExpandMathTest = testing::TestWithParam<Function>;

TEST_P(ExpandMathTest, StaysWithinItsBound) {
  ExpectWithin<float>(GetParam(), GetParam().float32_ulps);
  if (std::numeric_limits<Real>::digits > 60) {
    ExpectWithin<double>(GetParam(), GetParam().float64_ulps);
  }
}

INSTANTIATE_TEST_SUITE_P(, ExpandMathTest, testing::ValuesIn(kFunctions),
                         testing::PrintToStringParamName());

template <typename T>
void ExpectExactLandmarks() {
  struct Landmark {
    Opcode opcode;
    double x, y, result;
  };
  using enum Opcode;
  for (const auto& [opcode, x, y, result] : std::vector<Landmark>{{kExp, 0, 0, 1},
                                                                  {kCos, 0, 0, 1},
                                                                  {kSigmoid, 0, 0, 0.5},
                                                                  {kSigmoid, 40, 0, 1},
                                                                  {kSigmoid, -kInfinity, 0, 0},
                                                                  {kTanh, 20, 0, 1},
                                                                  {kTanh, -kInfinity, 0, -1},
                                                                  {kErf, 6, 0, 1},
                                                                  {kErf, -kInfinity, 0, -1},
                                                                  {kPow, 2, 10, 1024},
                                                                  {kPow, -2, -3, -0.125},
                                                                  {kPow, -1, kInfinity, 1},
                                                                  {kPow, 4, 0.5, 2}}) {
    Sweep<T> sweep({.opcode = opcode});
    sweep.Add(x, y);
    for (const bool fused : {true, false}) {
      EXPECT_EQ(sweep.Results(fused).DoubleAt(0), result) << static_cast<int>(opcode) << " " << x;
    }
  }
}

TEST(ExpandMath, IsExactAtLandmarks) {
  ExpectExactLandmarks<float>();
  ExpectExactLandmarks<double>();
}

// Models raise integers to a power by way of float64, and truncate the result.
TEST(ExpandMath, GivesWholePowersExactly) {
  Sweep<double> sweep({.opcode = Opcode::kPow});
  Doubles expected;
  for (int64_t base = 2; base < 1000; ++base) {
    for (int64_t power = base, exponent = 1; power < int64_t{1} << 53; power *= base) {
      sweep.Add(base, exponent++);
      expected.push_back(power);
    }
  }
  for (const bool fused : {true, false}) {
    const Tensor results = sweep.Results(fused);
    for (size_t i = 0; i < expected.size(); ++i) ASSERT_EQ(results.DoubleAt(i), expected[i]);
  }
}

TEST(ExpandMath, KeepsTheLanesOfVectors) {
  const Expr x = Variable("x", {DType::kFloat32, false, 8});
  for (const Function& function : kFunctions) {
    std::vector<Expr> args = {x};
    if (function.opcode == Opcode::kPow) args.insert(args.begin(), Constant(x.dtype(), 2));
    EXPECT_EQ(ExpandMath(Apply(function.opcode, args)).type(), x.type()) << function.name;
  }
}

}  // namespace
}  // namespace ferry::loop
