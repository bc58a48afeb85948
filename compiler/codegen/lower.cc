#include "compiler/codegen/lower.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

#include "common/status.h"
#include "compiler/loop/half.h"
#include "compiler/loop/index.h"
#include "compiler/loop/math.h"
#include "compiler/loop/rewrite.h"
#include "compiler/loop/words.h"

namespace ferry {
namespace {

template <typename T>
void AddIfNew(std::vector<T>& items, const T& item) {
  if (std::ranges::find(items, item) == items.end()) items.push_back(item);
}

bool HasInstruction(const Target& target, loop::Opcode opcode) {
  using enum IntegerDot;
  switch (opcode) {
    case loop::Opcode::kDotUnsigned: return target.integer_dot == kUnsignedBytes;
    case loop::Opcode::kDotSigned: return target.integer_dot >= kSignedBytes;
    case loop::Opcode::kDotPairs: return target.integer_dot == kPairs;
    case loop::Opcode::kDotMatrix: return target.integer_dot == kMatrices;
    default: return target.gpu || target.Has("ssse3") || target.Has("neon");
  }
}

}  // namespace

LoweredKernel Lower(loop::Kernel kernel, const Target& target) {
  LoweredKernel lowered{std::move(kernel)};
  const bool narrow = target.gpu || target.address_bits == 32;
  ForEachExpr(lowered.kernel.body, [&](loop::Expr& expr) {
    expr = ExpandHalfCasts(ExpandMath(expr), target.converts_half);
    if (!target.rounds) expr = ExpandRounding(expr);
    expr = ExpandWords(expr, [&](loop::Opcode opcode) { return HasInstruction(target, opcode); });
    Walk(expr, [&](const loop::Expr& part) {
      if (part.opcode() == loop::Opcode::kCheckedIndex && !part->text.empty()) {
        AddIfNew(lowered.errors, part->text);
      }
      lowered.uses_words |=
          part.opcode() >= loop::Opcode::kDotUnsigned && part.opcode() <= loop::Opcode::kPopcount;
      lowered.uses_float64 |= part.dtype() == DType::kFloat64;
      for (const Size& size : part->sizes) {
        if (!size.constant()) AddIfNew(lowered.scalars, size - size.offset());
        if (narrow && std::abs(size.offset()) > std::numeric_limits<int32_t>::max()) {
          Unsupported("a kernel counts to %d, but indices on %s have 32 bits; use a 64-bit CPU",
                      size.offset(), target.name);
        }
      }
    });
  });
  ForEachStmt(lowered.kernel.body, [&](loop::Stmt& stmt) {
    if (const auto* store = std::get_if<loop::Store>(&stmt)) lowered.written.insert(store->buffer);
  });
  if (const loop::Expr& thread = lowered.kernel.thread; thread.defined()) {
    lowered.threads = static_cast<int>(ExtentOf(thread).constant().value());
  }
  return lowered;
}

int AlignedRun(const loop::Expr& index, const loop::Expr& mask) {
  if (index.lanes() == 1 || mask.lanes() > 1) return 1;
  const std::optional<loop::Expr> base = DenseBase(index);
  int length = base ? index.lanes() : 1;
  while (length > 1 && (*base % length).size() != Size(0)) length /= 2;
  return length;
}

}  // namespace ferry
