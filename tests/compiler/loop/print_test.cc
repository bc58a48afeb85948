#include "compiler/loop/print.h"

#include <cmath>

#include "compiler/loop/builder.h"
#include "gtest/gtest.h"

namespace ferry::loop {
namespace {

Kernel RowSums(double scale) {
  const Size n = Size::Symbol("n");
  const Buffer x = NewBuffer("x", DType::kFloat32);
  const Buffer y = NewBuffer("y", DType::kFloat16);
  const Expr row = IndexVariable("row", 5);
  Builder b;
  const Expr sum = b.Declare("sum", Constant(DType::kFloat32, 0), 4);
  b.For("k", CeilDiv(n, 4), [&](const Expr& k) {
    const auto column = [&] { return k * 4 + Lane(4); };
    b.Assign(sum, sum + Load(x, row * n + column(), column() < n));
    b.Prefetch(x, column());
  });
  const Expr total = ReduceLanes(Opcode::kAdd, sum) * Constant(DType::kFloat32, scale);
  b.If(row < 2, [&] { b.Store(y, row, total); }, [&] { b.Store(y, row, Exp(total)); });
  return {"row_sums", {x, y}, row, std::move(b).Finish()};
}

TEST(LoopText, ShowsAKernel) {
  EXPECT_EQ(ToString(RowSums(0.1)), R"(kernel row_sums(@x.0: float32, @y.1: float16) for row.0 < 5 {
  sum.1: float32x4 = 0:float32
  for k.2 from 0 to {(n + 3)/4} {
    $0 = (4*k.2 + lane(4))
    sum.1 = (sum.1 + @x.0[({n}*row.0 + 4*k.2 + lane(4)) if ($0 < {n})])
    prefetch @x.0[$0]
  }
  if (row.0 < 2) {
    $1 = (reduce_lanes(+, sum.1) * 0.1:float32)
    @y.1[row.0] = float16($1)
  }
  else {
    @y.1[row.0] = float16(exp($1))
  }
}
)");
}

TEST(LoopText, IsEqualOnlyForEqualKernels) {
  EXPECT_EQ(ToString(RowSums(1)), ToString(RowSums(1)));
  EXPECT_NE(ToString(RowSums(1)), ToString(RowSums(std::nextafter(1.0F, 2.0F))));
  EXPECT_NE(ToString(RowSums(0.0)), ToString(RowSums(-0.0)));
}

TEST(LoopText, GrowsWithTheCountOfDistinctParts) {
  Expr x = Variable("x", {DType::kFloat32});
  for (int i = 0; i < 200; ++i) x = x * x;
  EXPECT_LT(ToString(x).size(), 200 * 30);
}

}  // namespace
}  // namespace ferry::loop
