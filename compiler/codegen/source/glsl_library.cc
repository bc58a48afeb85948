#include "compiler/codegen/source/glsl_library.h"

#include <ranges>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace ferry::source {
namespace {

// Empty lines part the functions, and each calls only those above it. Comments have no "(".
constexpr char kLibrary[] =
    R"(uint Divide(uint a, uint b) { return mix(a / max(b, 1u), 0u, b == 0u); }

int SignedDivide(int a, int b) {
  int size = int(Divide(uint(abs(a)), uint(abs(b))));
  return mix(size, -size, (a ^ b) < 0);
}

uint ShiftLeft(uint a, uint n) { return mix(0u, a << (n & 31u), n < 32u); }

uint ShiftRight(uint a, uint n) { return mix(0u, a >> (n & 31u), n < 32u); }

int SignedShiftLeft(int a, int n) { return int(ShiftLeft(uint(a), uint(n))); }

int SignedShiftRight(int a, int n) { return a >> min(uint(n), 31u); }

uvec2 SignExtend64(int a) { return uvec2(a, a >> 31); }

uvec2 Add64(uvec2 a, uvec2 b) {
  uvec2 sum = a + b;
  return uvec2(sum.x, sum.y + uint(sum.x < a.x));
}

uvec2 Subtract64(uvec2 a, uvec2 b) { return uvec2(a.x - b.x, a.y - b.y - uint(a.x < b.x)); }

uvec2 Negate64(uvec2 a) { return Subtract64(uvec2(0u), a); }

uvec2 NegateIf64(bool negate, uvec2 a) { return mix(a, Negate64(a), bvec2(negate)); }

uvec2 Abs64(uvec2 a) { return NegateIf64(int(a.y) < 0, a); }

uvec2 Multiply64(uvec2 a, uvec2 b) {
  uint high, low;
  umulExtended(a.x, b.x, high, low);
  return uvec2(low, high + a.x * b.y + a.y * b.x);
}

bool Less64(uvec2 a, uvec2 b) { return mix(a.y < b.y, a.x < b.x, a.y == b.y); }

bool SignedLess64(uvec2 a, uvec2 b) { return mix(int(a.y) < int(b.y), a.x < b.x, a.y == b.y); }

uvec2 Min64(uvec2 a, uvec2 b) { return mix(b, a, bvec2(Less64(a, b))); }

uvec2 Max64(uvec2 a, uvec2 b) { return mix(a, b, bvec2(Less64(a, b))); }

uvec2 SignedMin64(uvec2 a, uvec2 b) { return mix(b, a, bvec2(SignedLess64(a, b))); }

uvec2 SignedMax64(uvec2 a, uvec2 b) { return mix(a, b, bvec2(SignedLess64(a, b))); }

// A count that wraps below 0 shifts everything out.
uvec2 ShiftLeft64(uvec2 a, uvec2 count) {
  uint n = mix(64u, count.x, count.y == 0u);
  uint crossing = ShiftRight(a.x, 32u - n) | ShiftLeft(a.x, n - 32u);
  return uvec2(ShiftLeft(a.x, n), ShiftLeft(a.y, n) | crossing);
}

uvec2 ShiftRight64(uvec2 a, uvec2 count) {
  uint n = mix(64u, count.x, count.y == 0u);
  uint crossing = ShiftLeft(a.y, 32u - n) | ShiftRight(a.y, n - 32u);
  return uvec2(ShiftRight(a.x, n) | crossing, ShiftRight(a.y, n));
}

uvec2 SignedShiftRight64(uvec2 a, uvec2 count) {
  uvec2 below = uvec2(int(a.y) >> 31);
  return ShiftRight64(a ^ below, count) ^ below;
}

// One step of long division. The dividend moves out of xy into the remainder in zw, and the
// quotient takes its place.
uvec4 DivideBit(uvec4 s, uvec2 b) {
  uvec4 moved = (s << 1) | uvec4(0u, s.xyz >> 31);
  uvec4 taken = uvec4(moved.x | 1u, moved.y, Subtract64(moved.zw, b));
  return mix(taken, moved, bvec4(Less64(moved.zw, b)));
}

uvec4 Divide4Bits(uvec4 s, uvec2 b) {
  return DivideBit(DivideBit(DivideBit(DivideBit(s, b), b), b), b);
}

uvec4 Divide16Bits(uvec4 s, uvec2 b) {
  return Divide4Bits(Divide4Bits(Divide4Bits(Divide4Bits(s, b), b), b), b);
}

// The quotient has a high word only if the divisor has none, so one division of words finds it.
uvec2 Divide64(uvec2 a, uvec2 b) {
  uvec2 quotient = mix(uvec2(0u), uvec2(Divide(a.x, b.x), Divide(a.y, b.x)), bvec2(b.y == 0u));
  if (a.y != 0u && b != uvec2(0u)) {
    uvec4 s = uvec4(0u, a.x, a.y - quotient.y * b.x, 0u);
    quotient.x = Divide16Bits(Divide16Bits(s, b), b).x;
  }
  return quotient;
}

uvec2 SignedDivide64(uvec2 a, uvec2 b) {
  return NegateIf64(int(a.y ^ b.y) < 0, Divide64(Abs64(a), Abs64(b)));
}

// Keeps 31 bits, of which the last tells whether any were lost, so that only one step rounds.
float FloatOf64(uvec2 a) {
  int top = mix(findMSB(a.y) + 32, findMSB(a.x), a.y == 0u);
  uvec2 dropped = uvec2(max(top - 30, 0), 0u);
  uvec2 kept = ShiftRight64(a, dropped);
  int odd = int(kept.x) | int(ShiftLeft64(kept, dropped) != a);
  precise float result = float(odd) * uintBitsToFloat((127u + dropped.x) << 23);
  return result;
}

float SignedFloatOf64(uvec2 a) {
  float size = FloatOf64(Abs64(a));
  return mix(size, -size, int(a.y) < 0);
}

double DoubleOf64(uvec2 a) {
  precise double result = double(a.y) * 4294967296.0lf + double(a.x);
  return result;
}

double SignedDoubleOf64(uvec2 a) {
  precise double result = double(int(a.y)) * 4294967296.0lf + double(a.x);
  return result;
}

uvec2 TruncateFloatTo64(float a) {
  precise float high = floor(abs(a) * (1.0 / 4294967296.0));
  precise float low = abs(a) - high * 4294967296.0;
  return NegateIf64(a < 0.0, uvec2(uint(low), uint(high)));
}

uvec2 TruncateDoubleTo64(double a) {
  precise double high = floor(abs(a) * (1.0lf / 4294967296.0lf));
  precise double low = abs(a) - high * 4294967296.0lf;
  return NegateIf64(a < 0.0lf, uvec2(uint(low), uint(high)));
})";

// The name of the function, with its opening parenthesis.
std::string CallOf(const std::string& definition) {
  const size_t open = definition.find('(');
  const size_t space = definition.rfind(' ', open);
  return definition.substr(space + 1, open - space);
}

bool Contains(const std::string& code, const std::string& call) {
  for (size_t at = code.find(call); at != std::string::npos; at = code.find(call, at + 1)) {
    if (at == 0 || !absl::ascii_isalnum(code[at - 1])) return true;
  }
  return false;
}

}  // namespace

std::string GlslFunctionsFor(const std::string& code) {
  const std::vector<std::string> definitions = absl::StrSplit(kLibrary, "\n\n");
  std::string needed;
  for (const std::string& definition : std::views::reverse(definitions)) {
    const std::string call = CallOf(definition);
    if (Contains(code, call) || Contains(needed, call)) needed.insert(0, definition + "\n\n");
  }
  return needed;
}

}  // namespace ferry::source
