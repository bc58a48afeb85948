#include "tests/compiler/codegen/ptx/operations.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

namespace ferry::ptx {
namespace {

// Holds any integer of 64 bits, signed or not.
using Wide = __int128;
// Holds any such integer and any float exactly, so that a conversion rounds only once.
using Exact = long double;

constexpr Type kWord{'u', 32};

Wide IntegerOf(Type type, uint64_t x) {
  return type.kind == 's' ? Wide{static_cast<int64_t>(type.Extend(x))} : Wide{type.Extend(x)};
}

double FloatOf(Type type, uint64_t x) {
  if (type.bits == 16) return std::bit_cast<_Float16>(static_cast<uint16_t>(x));
  if (type.bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(x));
  return std::bit_cast<double>(x);
}

// Rounds to nearest.
template <typename Number>
uint64_t BitsOf(Type type, Number x) {
  if (type.bits == 16) return std::bit_cast<uint16_t>(static_cast<_Float16>(x));
  if (type.bits == 32) return std::bit_cast<uint32_t>(static_cast<float>(x));
  return std::bit_cast<uint64_t>(static_cast<double>(x));
}

// An operation, and how many sources it reads.
struct Decoded {
  int sources;
  Operation operation;
};

// `f` takes one, two or three numbers. A double has enough digits that the sum, product, quotient
// or root of narrower floats may be rounded to it first.
template <int kCount, typename F>
Decoded OnFloats(Type t, F f) {
  return {kCount, [=](const Sources& x) {
            const auto at = [&](int i) { return FloatOf(t, x[i]); };
            if constexpr (kCount == 1) return BitsOf(t, f(at(0)));
            if constexpr (kCount == 2) return BitsOf(t, f(at(0), at(1)));
            if constexpr (kCount == 3) return BitsOf(t, f(at(0), at(1), at(2)));
          }};
}

template <int kCount, typename F>
Decoded OnIntegers(Type t, F f) {
  return {kCount, [=](const Sources& x) {
            const auto at = [&](int i) { return IntegerOf(t, x[i]); };
            if constexpr (kCount == 1) return t.Extend(f(at(0)));
            if constexpr (kCount == 2) return t.Extend(f(at(0), at(1)));
          }};
}

Decoded DecodeRounded(const std::string& opcode, Type t) {
  if (opcode == "add") return OnFloats<2>(t, std::plus());
  if (opcode == "sub") return OnFloats<2>(t, std::minus());
  if (opcode == "mul") return OnFloats<2>(t, std::multiplies());
  if (opcode == "div") return OnFloats<2>(t, std::divides());
  if (opcode == "rcp") return OnFloats<1>(t, [](double a) { return 1 / a; });
  if (opcode == "sqrt") return OnFloats<1>(t, [](double a) { return std::sqrt(a); });
  if (opcode == "fma" && t.bits == 32) {
    return OnFloats<3>(t, [](float a, float b, float c) { return std::fma(a, b, c); });
  }
  if (opcode == "fma" && t.bits == 64) {
    return OnFloats<3>(t, [](double a, double b, double c) { return std::fma(a, b, c); });
  }
  Reject("an unknown instruction");
}

Decoded DecodeUnrounded(const std::string& opcode, Type t, bool keeps_nan) {
  if (opcode == "neg") return OnFloats<1>(t, std::negate());
  if (opcode == "abs") return OnFloats<1>(t, [](double a) { return std::fabs(a); });
  if (opcode == "copysign") {
    return OnFloats<2>(t, [](double a, double b) { return std::copysign(b, a); });
  }
  if (opcode != "min" && opcode != "max") Reject("an unknown instruction, or one without .rn");
  return OnFloats<2>(t, [keeps_nan, least = opcode == "min"](double a, double b) {
    if (keeps_nan && std::isunordered(a, b)) return a + b;
    return least ? std::fmin(a, b) : std::fmax(a, b);
  });
}

Decoded DecodeProduct(const std::string& opcode, Modifiers& modifiers) {
  const std::string part = modifiers.TakeAny();
  if (part != "lo" && part != "hi" && part != "wide") Reject("a product without .rn or a part");
  const Type t = modifiers.TakeType();
  const Type result{t.kind, part == "wide" ? 2 * t.bits : t.bits};
  const int shift = part == "hi" ? t.bits : 0;
  const bool adds = opcode == "mad";
  return {adds ? 3 : 2, [=](const Sources& x) {
            const auto product = static_cast<__uint128_t>(IntegerOf(t, x[0])) * IntegerOf(t, x[1]);
            return result.Extend(static_cast<uint64_t>(product >> shift) + (adds ? x[2] : 0));
          }};
}

// Bits past the top of `a` repeat the last one there is, if the field is signed.
uint64_t ExtractField(Type t, const Sources& x) {
  const int start = static_cast<uint8_t>(x[1]);
  const int length = std::min<int>(static_cast<uint8_t>(x[2]), t.bits);
  if (length == 0) return 0;
  return Type{t.kind, length}.Extend(IntegerOf(t, x[0]) >> std::min(start, t.bits));
}

uint64_t InsertField(Type t, const Sources& x) {
  const int start = std::min<int>(static_cast<uint8_t>(x[2]), t.bits);
  const int length = std::min<int>(static_cast<uint8_t>(x[3]), t.bits - start);
  const Wide field = ((Wide{1} << length) - 1) << start;
  return t.Extend((x[1] & ~field) | ((Wide{t.Extend(x[0])} << start) & field));
}

// Each nibble of the third picks a byte of the first two, or with its top bit that byte's sign.
uint64_t PermuteBytes(const Sources& x) {
  const uint64_t bytes = x[1] << 32 | kWord.Extend(x[0]);
  uint64_t result = 0;
  for (int i = 0; i < 4; ++i) {
    const uint64_t choice = x[2] >> (4 * i);
    uint8_t byte = bytes >> (8 * (choice & 7));
    if ((choice & 8) != 0) byte = byte < 0x80 ? 0 : 0xff;
    result |= uint64_t{byte} << (8 * i);
  }
  return result;
}

uint64_t DotSignedBytes(const Sources& x) {
  uint64_t sum = x[2];
  for (int at = 0; at < 32; at += 8)
    sum += int64_t{static_cast<int8_t>(x[0] >> at)} * static_cast<int8_t>(x[1] >> at);
  return kWord.Extend(sum);
}

Decoded DecodeInteger(const std::string& opcode, Type t) {
  if (opcode == "add") return OnIntegers<2>(t, std::plus());
  if (opcode == "sub") return OnIntegers<2>(t, std::minus());
  if (opcode == "neg") return OnIntegers<1>(t, std::negate());
  if (opcode == "abs") return OnIntegers<1>(t, [](Wide a) { return a < 0 ? -a : a; });
  if (opcode == "min") return OnIntegers<2>(t, [](Wide a, Wide b) { return std::min(a, b); });
  if (opcode == "max") return OnIntegers<2>(t, [](Wide a, Wide b) { return std::max(a, b); });
  if (opcode == "and") return OnIntegers<2>(t, std::bit_and());
  if (opcode == "or") return OnIntegers<2>(t, std::bit_or());
  if (opcode == "xor") return OnIntegers<2>(t, std::bit_xor());
  if (opcode == "not") return OnIntegers<1>(t, std::bit_not());
  if (opcode == "div" || opcode == "rem") {
    return OnIntegers<2>(t, [quotient = opcode == "div"](Wide a, Wide b) {
      if (b == 0) Reject("a division by 0");
      return quotient ? a / b : a % b;
    });
  }
  if (opcode == "shl" || opcode == "shr") {
    return {2, [t, left = opcode == "shl"](const Sources& x) {
              const uint64_t count = std::min<uint64_t>(kWord.Extend(x[1]), t.bits);
              return t.Extend(left ? IntegerOf(t, x[0]) << count : IntegerOf(t, x[0]) >> count);
            }};
  }
  if (opcode == "popc")
    return {1, [t](const Sources& x) -> uint64_t { return std::popcount(t.Extend(x[0])); }};
  if (opcode == "bfe") return {3, std::bind_front(ExtractField, t)};
  if (opcode == "bfi") return {4, std::bind_front(InsertField, t)};
  if (opcode == "prmt") return {3, PermuteBytes};
  Reject("an unknown instruction");
}

Decoded DecodeFunnelShift(Modifiers& modifiers) {
  const bool left = modifiers.Take("l");
  if (!(left || modifiers.Take("r")) || !modifiers.Take("wrap") || !modifiers.Take("b32")) {
    Reject("an unknown funnel shift");
  }
  return {3, [left](const Sources& x) {
            const uint64_t both = x[1] << 32 | kWord.Extend(x[0]);
            return kWord.Extend(left ? both << (x[2] & 31) >> 32 : both >> (x[2] & 31));
          }};
}

Decoded DecodeComparison(Modifiers& modifiers) {
  enum Outcome : uint8_t { kLess = 1, kEqual = 2, kMore = 4, kUnordered = 8 };
  static const std::map<std::string, int> kAccepted = {
      {"eq", kEqual}, {"ne", kLess | kMore},  {"lt", kLess},       {"le", kLess | kEqual},
      {"gt", kMore},  {"ge", kMore | kEqual}, {"nan", kUnordered}, {"num", kLess | kEqual | kMore},
  };
  std::string name = modifiers.TakeAny();
  const bool or_unordered = name.ends_with('u');
  if (or_unordered) name.pop_back();
  if (!kAccepted.contains(name)) Reject("an unknown comparison");
  const int accepted = kAccepted.at(name) | (or_unordered ? kUnordered : 0);
  const auto holds = [accepted](auto a, auto b) -> uint64_t {
    if (a == b) return (accepted & kEqual) != 0;
    if (a < b) return (accepted & kLess) != 0;
    return (accepted & (a > b ? kMore : kUnordered)) != 0;
  };
  return {2, [holds, t = modifiers.TakeType()](const Sources& x) {
            return t.kind == 'f' ? holds(FloatOf(t, x[0]), FloatOf(t, x[1]))
                                 : holds(IntegerOf(t, x[0]), IntegerOf(t, x[1]));
          }};
}

// From a float, an integer saturates. What NaN gives depends on the types and the GPU, so here it
// gives something that no test expects.
uint64_t Saturate(Type to, double x) {
  if (std::isnan(x)) return to.Extend(0x5555555555555555);
  const Exact limit = std::ldexp(Exact{1}, to.kind == 's' ? to.bits - 1 : to.bits);
  return static_cast<Wide>(std::clamp<Exact>(x, to.kind == 's' ? -limit : 0, limit - 1));
}

Decoded DecodeConversion(Modifiers& modifiers) {
  double (*whole)(double) = nullptr;
  if (modifiers.Take("rni")) whole = std::nearbyint;
  if (modifiers.Take("rzi")) whole = std::trunc;
  if (modifiers.Take("rmi")) whole = std::floor;
  if (modifiers.Take("rpi")) whole = std::ceil;
  const bool nearest = modifiers.Take("rn");
  const Type to = modifiers.TakeType();
  const Type from = modifiers.TakeType();
  const bool to_float = to.kind == 'f';
  if (nearest != (to_float && (from.kind != 'f' || to.bits < from.bits))) Reject("bad rounding");
  if (from.kind != 'f') {
    return {1, [=](const Sources& x) {
              const Wide value = IntegerOf(from, x[0]);
              return to_float ? BitsOf(to, static_cast<Exact>(value)) : to.Extend(value);
            }};
  }
  if (!to_float && whole == nullptr) Reject("bad rounding");
  return {1, [=](const Sources& x) {
            const double value =
                whole == nullptr ? FloatOf(from, x[0]) : whole(FloatOf(from, x[0]));
            return to_float ? BitsOf(to, value) : Saturate(to, value);
          }};
}

// Several sources are packed side by side, the first lowest.
Decoded DecodeMove(Type t, int sources) {
  const Type part{'b', t.bits / std::clamp(sources, 1, 4)};
  return {t.bits / part.bits, [=](const Sources& x) {
            uint64_t packed = 0;
            for (int i = 0; i < sources; ++i) packed |= part.Extend(x[i]) << (i * part.bits);
            return packed;
          }};
}

Decoded DecodeAny(const std::string& opcode, Modifiers& modifiers, int sources) {
  if (opcode == "setp") return DecodeComparison(modifiers);
  if (opcode == "cvt") return DecodeConversion(modifiers);
  if (opcode == "dp4a" && modifiers.Take("s32") && modifiers.Take("s32"))
    return {3, DotSignedBytes};
  if (opcode == "shf") return DecodeFunnelShift(modifiers);
  // Global memory has the same addresses in the generic space.
  if (opcode == "cvta" && modifiers.Take("to") && modifiers.Take("global")) {
    return DecodeMove(modifiers.TakeType(), 1);
  }
  if (modifiers.Take("rn")) return DecodeRounded(opcode, modifiers.TakeType());
  if (opcode == "mul" || opcode == "mad") return DecodeProduct(opcode, modifiers);
  const bool keeps_nan = modifiers.Take("NaN");
  const Type t = modifiers.TakeType();
  if (opcode == "mov") return DecodeMove(t, sources);
  if (opcode == "selp") return {3, [](const Sources& x) { return x[2] != 0 ? x[0] : x[1]; }};
  return t.kind == 'f' ? DecodeUnrounded(opcode, t, keeps_nan) : DecodeInteger(opcode, t);
}

}  // namespace

Type TypeNamed(const std::string& name) {
  if (name == "pred") return {'b', 1};
  for (const char kind : {'b', 'u', 's', 'f'}) {
    for (const int bits : {8, 16, 32, 64}) {
      if (name == kind + std::to_string(bits) && name != "f8") return {kind, bits};
    }
  }
  Reject("an unknown type, " + name);
}

bool Modifiers::Take(std::string_view word) {
  const bool found = !empty() && words_[next_] == word;
  if (found) ++next_;
  return found;
}

std::string Modifiers::TakeAny() {
  if (empty()) Reject("an unknown instruction, or too few modifiers");
  return words_[next_++];
}

Operation Decode(const std::string& opcode, Modifiers& modifiers, int sources) {
  Decoded decoded = DecodeAny(opcode, modifiers, sources);
  if (decoded.sources != sources) Reject("the wrong count of operands");
  return std::move(decoded.operation);
}

}  // namespace ferry::ptx
