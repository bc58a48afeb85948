#include "compiler/schedule/multiply_adds.h"

#include <algorithm>
#include <bit>

#include "compiler/loop/builder.h"
#include "compiler/schedule/gpu/generators.h"

namespace ferry {

bool FillsWholeTasks(const Node& multiply_adds) {
  return multiply_adds.types[0].shape[0] % kMultiplyAddsGrain == 0;
}

loop::Kernel GenerateMultiplyAdds(const FusedKernel& fused, const Target& target) {
  const Node& node = *fused.anchor();
  const int lanes = target.gpu ? gpu::kLanes : target.Lanes(DType::kFloat32);
  const int vectors = target.gpu ? 6 : target.vector_registers * 3 / 4;
  const int threads =
      target.gpu
          ? static_cast<int>(std::bit_floor<unsigned>(std::min(target.gpu->workgroup_size, 128)))
          : 1;
  const Expr task =
      loop::IndexVariable("task", node.types[0].shape[0] / (lanes * vectors * threads));
  const Expr thread = target.gpu ? loop::IndexVariable("thread", threads) : Expr();
  const auto position = [&](int v) {
    return ((task * vectors + v) * threads + (target.gpu ? thread : 0)) * lanes + loop::Lane(lanes);
  };

  loop::Builder b;
  std::vector<Expr> sums(vectors);
  for (int v = 0; v < vectors; ++v)
    sums[v] = b.Declare("sum", fused.Element(node.inputs[0], {position(v)}), lanes);
  b.For("step", Call(node).Int("steps"), [&](const Expr&) {
    for (const Expr& sum : sums) b.Assign(sum, MulAdd(sum, loop::Constant(sum.dtype(), 0.5), 1));
  });
  for (int v = 0; v < vectors; ++v) b.Store(fused.output(), position(v), sums[v]);
  return {fused.Name(), fused.buffers(), task, std::move(b).Finish(), thread};
}

}  // namespace ferry
