#include "compiler/loop/words.h"

#include "common/status.h"
#include "compiler/loop/formulas.h"
#include "compiler/loop/rewrite.h"

namespace ferry::loop {
namespace {

Expr DotByFields(const Expr& dot) {
  const int bits = dot.opcode() == Opcode::kDotPairs ? 16 : 8;
  Expr sum = dot.arg(2);
  for (int place = 0; place < 32 / bits; ++place) {
    const Expr a = dot.opcode() == Opcode::kDotUnsigned ? (dot.arg(0) >> 8 * place) & 255
                                                        : SignedField(dot.arg(0), bits, place);
    sum = MulAdd(a, SignedField(dot.arg(1), bits, place), sum);
  }
  return sum;
}

}  // namespace

Expr JoinLanes(const Expr& parts, int words) {
  const int bytes = ByteWidth(parts.dtype());
  if (parts.lanes() == 1) {
    // They are all alike.
    const Expr part = Cast(DType::kInt32, parts) & (bytes == 1 ? 0xff : 0xffff);
    return part * (bytes == 1 ? 0x01010101 : 0x00010001);
  }
  if (parts.lanes() * bytes != 4 * words) Bug("%s is not %d words", ToString(parts.type()), words);
  return Expr::FromNode({.opcode = Opcode::kJoinLanes,
                         .type = Type{DType::kInt32}.WithLanes(words),
                         .args = {parts}});
}

Expr Zip(const Expr& a, const Expr& b, int run, int half) {
  const Type type = a.lanes() > 1 ? a.type() : b.type();
  return Expr::FromNode(
      {.opcode = Opcode::kZip, .type = type, .args = {a, b}, .integer = (2 * run) + half});
}

int ZipSource(const Expr& zip, int lane) {
  const int run = static_cast<int>(zip->integer / 2);
  const int start = zip->integer % 2 == 0 ? 0 : zip.lanes() / 2;
  return start + (lane / run % 2 * zip.lanes()) + (lane / (2 * run) * run) + (lane % run);
}

Expr SignedField(const Expr& word, int bits, const Expr& place) {
  return (word << Cast(DType::kInt32, 32 - bits - place * bits)) >> (32 - bits);
}

Expr ExpandWords(const Expr& expr, const std::function<bool(Opcode)>& is_native) {
  return Rewrite(expr, [&](const Expr& part) {
    const Opcode opcode = part.opcode();
    if (opcode < Opcode::kDotUnsigned || opcode > Opcode::kPopcount || is_native(opcode))
      return part;
    if (opcode == Opcode::kDotMatrix) Bug("the target multiplies no matrices");
    if (opcode != Opcode::kPopcount) return DotByFields(part);
    Expr total = IntConstant(DType::kUInt32, 0);
    for (const Expr& word : part->args) total = total + Popcount(word);
    return total;
  });
}

}  // namespace ferry::loop
