#include "compiler/loop/cells.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <type_traits>

#include "common/status.h"

namespace ferry::loop {
namespace {

template <typename T>
T Get(Cell cell) {
  if constexpr (std::is_floating_point_v<T>) return static_cast<T>(cell.real);
  return static_cast<T>(cell.integer);
}

template <typename T>
Cell Make(T value) {
  if constexpr (std::is_floating_point_v<T>) return {.real = static_cast<double>(value)};
  return {.integer = static_cast<int64_t>(value)};
}

// Applies a function of one, two or three arguments of type T.
template <typename T, typename Function>
void Map(Operands in, Cells out, Function function) {
  const Cell* a = in.front();
  const Cell* b = in[in.size() / 2];
  const Cell* c = in.back();
  for (size_t i = 0; i < out.size(); ++i) {
    if constexpr (std::is_invocable_v<Function, T>) {
      out[i] = Make(function(Get<T>(a[i])));
    } else if constexpr (std::is_invocable_v<Function, T, T>) {
      out[i] = Make(function(Get<T>(a[i]), Get<T>(b[i])));
    } else {
      out[i] = Make(function(Get<T>(a[i]), Get<T>(b[i]), Get<T>(c[i])));
    }
  }
}

template <typename T, typename Function>
void Update(Cells cells, Function function) {
  for (Cell& cell : cells) cell = Make(function(Get<T>(cell)));
}

// Calls `visit` with a value of the C++ type that holds an element in memory.
template <typename Visitor>
void WithStorageType(DType dtype, Visitor visit) {
  switch (dtype) {
    case DType::kInt8: return visit(int8_t{});
    case DType::kInt16: return visit(int16_t{});
    case DType::kInt32: return visit(int32_t{});
    case DType::kInt64:
    case DType::kUInt64: return visit(int64_t{});
    case DType::kBool:
    case DType::kUInt8: return visit(uint8_t{});
    case DType::kFloat16:
    case DType::kUInt16: return visit(uint16_t{});
    case DType::kUInt32: return visit(uint32_t{});
    case DType::kFloat32: return visit(float{});
    case DType::kFloat64: return visit(double{});
  }
}

// Rounds doubles to a float32, or wraps 64-bit integers to a narrower type.
void Narrow(DType dtype, Cells cells) {
  if (ByteWidth(dtype) == 8) return;
  WithStorageType(dtype, [&]<typename T>(T) { Update<T>(cells, [](T x) { return x; }); });
}

// The operations that depend on the order of T. The test b != b makes a NaN win.
template <typename T>
void ApplyOrder(Opcode opcode, Operands in, Cells out) {
  switch (opcode) {
    case Opcode::kMin:
      return Map<T>(in, out, [](T a, T b) { return b < a || std::isnan(b) ? b : a; });
    case Opcode::kMax:
      return Map<T>(in, out, [](T a, T b) { return a < b || std::isnan(b) ? b : a; });
    case Opcode::kEqual: return Map<T>(in, out, std::equal_to<T>());
    case Opcode::kLess: return Map<T>(in, out, std::less<T>());
    case Opcode::kLessEqual: return Map<T>(in, out, std::less_equal<T>());
    default: Bug("opcode %d does not apply to its operands' type", static_cast<int>(opcode));
  }
}

// A double has over twice the digits of a float32, so rounding these results to float32 gives what
// float32 arithmetic would.
void ApplyReal(Opcode opcode, Operands in, Cells out) {
  using T = double;
  const auto map = [&](auto function) { Map<T>(in, out, function); };
  switch (opcode) {
    case Opcode::kAdd: return map(std::plus<T>());
    case Opcode::kSub: return map(std::minus<T>());
    case Opcode::kMul: return map(std::multiplies<T>());
    case Opcode::kDiv: return map(std::divides<T>());
    case Opcode::kMulAdd: return map([](T a, T b, T c) { return std::fma(a, b, c); });
    case Opcode::kNegate: return map(std::negate<T>());
    case Opcode::kAbs: return map([](T x) { return std::fabs(x); });
    case Opcode::kFloor: return map([](T x) { return std::floor(x); });
    case Opcode::kCeil: return map([](T x) { return std::ceil(x); });
    case Opcode::kRound: return map([](T x) { return std::nearbyint(x); });
    case Opcode::kSqrt: return map([](T x) { return std::sqrt(x); });
    case Opcode::kExp: return map([](T x) { return std::exp(x); });
    case Opcode::kLog: return map([](T x) { return std::log(x); });
    case Opcode::kSigmoid:
      return map([](T x) { return std::exp(std::min(x, 0.0)) / (1 + std::exp(-std::fabs(x))); });
    case Opcode::kTanh: return map([](T x) { return std::tanh(x); });
    case Opcode::kErf: return map([](T x) { return std::erf(x); });
    case Opcode::kSin: return map([](T x) { return std::sin(x); });
    case Opcode::kCos: return map([](T x) { return std::cos(x); });
    case Opcode::kPow: return map([](T a, T b) { return std::pow(a, b); });
    default: return ApplyOrder<T>(opcode, in, out);
  }
}

uint64_t Negated(uint64_t x) { return -x; }

// The operations that depend on the sign. An amount of 64 or more stands for any that is too large
// or negative; a smaller one that reaches the type's width gives 0 or the sign by itself.
void ApplySigned(Opcode opcode, Operands in, Cells out) {
  using T = int64_t;
  const auto map = [&](auto function) { Map<T>(in, out, function); };
  switch (opcode) {
    case Opcode::kDiv:
      return map([](T a, T b) -> T { return b == 0 ? 0 : (b == -1 ? Negated(a) : a / b); });
    case Opcode::kShiftRight: return map([](T a, T b) { return a >> std::min<uint64_t>(b, 63); });
    case Opcode::kAbs: return map([](T x) -> T { return x < 0 ? Negated(x) : x; });
    default: return ApplyOrder<T>(opcode, in, out);
  }
}

void ApplyUnsigned(Opcode opcode, Operands in, Cells out) {
  using T = uint64_t;
  const auto map = [&](auto function) { Map<T>(in, out, function); };
  switch (opcode) {
    case Opcode::kDiv: return map([](T a, T b) { return b == 0 ? 0 : a / b; });
    case Opcode::kShiftRight: return map([](T a, T b) { return b < 64 ? a >> b : 0; });
    case Opcode::kAbs: return map([](T x) { return x; });
    default: return ApplyOrder<T>(opcode, in, out);
  }
}

void ApplyInteger(Opcode opcode, DType dtype, Operands in, Cells out) {
  using T = uint64_t;
  const auto map = [&](auto function) { Map<T>(in, out, function); };
  switch (opcode) {
    case Opcode::kAdd: return map(std::plus<T>());
    case Opcode::kSub: return map(std::minus<T>());
    case Opcode::kMul: return map(std::multiplies<T>());
    case Opcode::kMulAdd: return map([](T a, T b, T c) { return (a * b) + c; });
    case Opcode::kNegate: return map(std::negate<T>());
    case Opcode::kAnd: return map(std::bit_and<T>());
    case Opcode::kOr: return map(std::bit_or<T>());
    case Opcode::kXor: return map(std::bit_xor<T>());
    case Opcode::kNot:
      return dtype == DType::kBool ? map(std::logical_not<T>()) : map(std::bit_not<T>());
    case Opcode::kShiftLeft: return map([](T a, T b) { return b < 64 ? a << b : 0; });
    default: return IsSigned(dtype) ? ApplySigned(opcode, in, out) : ApplyUnsigned(opcode, in, out);
  }
}

template <typename Int>
Int Saturated(double x) {
  using Limits = std::numeric_limits<Int>;
  if (std::isnan(x)) return 0;
  if (x >= static_cast<double>(Limits::max())) return Limits::max();
  return x <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<Int>(x);
}

template <typename From>
void Convert(DType to, Cells cells) {
  if (to == DType::kBool) return Update<From>(cells, [](From x) { return x != 0; });
  if (to == DType::kFloat16) {
    return Update<From>(cells, [](From x) { return DoubleToHalf(static_cast<double>(x)); });
  }
  if constexpr (std::is_floating_point_v<From>) {
    if (to == DType::kUInt64) return Update<From>(cells, Saturated<uint64_t>);
  }
  WithStorageType(to, [&]<typename To>(To) {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
      Update<From>(cells, Saturated<To>);
    } else {
      Update<From>(cells, [](From x) { return static_cast<To>(x); });
    }
  });
}

}  // namespace

Cell CellOf(const Expr& constant) {
  if (constant.dtype() == DType::kFloat16) return Make(DoubleToHalf(constant->real));
  return IsFloat(constant.dtype()) ? Make(constant->real) : Make(constant->integer);
}

void ApplyToCells(Opcode opcode, Type type, Operands in, Cells out) {
  if (type.dtype == DType::kFloat16) Bug("arithmetic on float16, which is only for storage");
  if (IsFloat(type.dtype)) {
    ApplyReal(opcode, in, out);
  } else if (type.is_index && opcode == Opcode::kDiv) {
    Map<int64_t>(in, out, FloorDiv);
  } else {
    ApplyInteger(opcode, type.dtype, in, out);
  }
  if (opcode < Opcode::kEqual) Narrow(type.dtype, out);
}

void CastCells(DType from, DType to, const Cell* in, Cells out) {
  if (in != out.data()) std::copy_n(in, out.size(), out.begin());
  if (from == DType::kFloat16) Update<uint16_t>(out, HalfToFloat);
  if (IsFloat(from)) return Convert<double>(to, out);
  return from == DType::kUInt64 ? Convert<uint64_t>(to, out) : Convert<int64_t>(to, out);
}

void BitcastCells(DType from, DType to, const Cell* in, Cells out) {
  if (in != out.data()) std::copy_n(in, out.size(), out.begin());
  if (from == DType::kFloat32) Update<float>(out, std::bit_cast<uint32_t, float>);
  if (from == DType::kFloat64) Update<double>(out, std::bit_cast<uint64_t, double>);
  if (to == DType::kFloat32) return Update<uint32_t>(out, std::bit_cast<float, uint32_t>);
  if (to == DType::kFloat64) return Update<uint64_t>(out, std::bit_cast<double, uint64_t>);
  Narrow(to, out);
}

void LoadCells(const Tensor& source, const Cell* index, const Cell* mask, Cells out) {
  WithStorageType(source.dtype(), [&]<typename T>(T zero) {
    const std::span<const T> elements = source.As<T>();
    for (size_t i = 0; i < out.size(); ++i) {
      const auto at = static_cast<size_t>(index[i].integer);
      const bool active = mask[i].integer != 0;
      if (active && at >= elements.size()) {
        Bug("a load of element %d of a tensor %s", index[i].integer,
            ferry::ToString(source.dims()));
      }
      out[i] = Make(active ? elements[at] : zero);
    }
  });
  if (source.dtype() == DType::kBool) Convert<int64_t>(DType::kBool, out);
}

void StoreCells(std::span<const Cell> values, int64_t first, int64_t stride, Tensor& target) {
  WithStorageType(target.dtype(), [&]<typename T>(T) {
    T* elements = target.AsMutable<T>().data() + first;
    for (size_t i = 0; i < values.size(); ++i) elements[i * stride] = Get<T>(values[i]);
  });
}

}  // namespace ferry::loop
