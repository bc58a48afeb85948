#include "compiler/codegen/lower.h"

#include <algorithm>
#include <utility>

#include "compiler/loop/half.h"
#include "compiler/loop/math.h"
#include "compiler/loop/rewrite.h"

namespace ferry {
namespace {

template <typename T>
void AddIfNew(std::vector<T>& items, const T& item) {
  if (std::ranges::find(items, item) == items.end()) items.push_back(item);
}

}  // namespace

LoweredKernel Lower(loop::Kernel kernel, const Target& target) {
  LoweredKernel lowered{std::move(kernel)};
  const bool converts_half = target.Has("f16c");
  ForEachExpr(lowered.kernel.body, [&](loop::Expr& expr) {
    expr = ExpandHalfCasts(ExpandMath(expr), converts_half);
    Walk(expr, [&](const loop::Expr& part) {
      if (part.opcode() == loop::Opcode::kCheckedIndex) AddIfNew(lowered.errors, part->text);
      lowered.uses_float64 |= part.dtype() == DType::kFloat64;
      for (const Size& size : part->sizes) {
        if (!size.constant()) AddIfNew(lowered.scalars, size - size.offset());
      }
    });
  });
  return lowered;
}

}  // namespace ferry
