#include "compiler/onnx/loops.h"

#include <algorithm>
#include <utility>

#include "compiler/onnx/expand.h"
#include "compiler/ops/registry.h"

namespace ferry::onnx_import {
namespace {

// Up to this many trips are written out, so that they fuse with what is around them.
constexpr int64_t kMaxUnrolled = 4;

// For each carried value, the sizes that it is taken to keep from trip to trip.
using SteadySizes = std::vector<std::vector<std::optional<Size>>>;

Shape WithSymbols(Scope& scope, const std::vector<std::optional<Size>>& sizes) {
  Shape shape;
  for (const std::optional<Size>& size : sizes) shape.push_back(size ? *size : scope.NewSymbol());
  return shape;
}

// Forgets the sizes that a trip changes. Returns whether there were any.
bool ForgetChanged(const Values& before, const Values& after, SteadySizes& steady) {
  bool changed = false;
  for (size_t k = 0; k < before.size(); ++k) {
    if (after[k].dtype() != before[k].dtype() || after[k].rank() != before[k].rank()) {
      Unsupported(
          "a value that the loop carries changes from %s to %s, but must keep its type and rank",
          ToString(before[k].type()), ToString(after[k].type()));
    }
    for (int axis = 0; axis < before[k].rank(); ++axis) {
      if (!steady[k][axis] || steady[k][axis] == after[k].shape()[axis]) continue;
      steady[k][axis].reset();
      changed = true;
    }
  }
  return changed;
}

bool IsAlwaysTrue(Scope& scope, Value condition) {
  return !condition || scope.KnownSize(condition) == Size(1);
}

Value OrTrue(Scope& scope, Value condition) {
  return condition ? condition : Number(scope.graph(), 1, DType::kBool);
}

Trip RunBody(Scope& scope, const Values& carried, const LoopBody& body) {
  Trip trip = body(scope, scope.trips().back(), carried);
  if (scope.HasSequence(trip.rows)) Fail("its body gives a sequence where a tensor is stacked");
  return trip;
}

}  // namespace

Values Unroll(Scope& scope, int64_t trips, Values carried, const LoopBody& body) {
  std::vector<Values> stacks;
  for (int64_t number = 0; number < trips; ++number) {
    scope.trips().push_back(SizeValue(scope.graph(), number));
    Trip trip = RunBody(scope, carried, body);
    scope.trips().pop_back();
    carried = std::move(trip.carried);
    stacks.resize(trip.rows.size());
    for (size_t k = 0; k < stacks.size(); ++k) stacks[k].push_back(Unsqueeze(trip.rows[k], 0));
    if (IsAlwaysTrue(scope, trip.goes_on)) continue;
    if (scope.KnownSize(trip.goes_on) == Size(0)) break;
    Unsupported("a loop that carries a sequence cannot end by a condition that comes from data");
  }
  for (const Values& rows : stacks) carried.push_back(Concat(rows, 0));
  return carried;
}

Values BuildLoop(Scope& scope, Value trips, Value starts, const Values& initial,
                 const LoopBody& body) {
  SteadySizes steady;
  for (const Value& value : initial)
    steady.emplace_back(value.shape().begin(), value.shape().end());
  while (true) {
    Scope inner(&scope);
    inner.trips().push_back(inner.graph().AddInput("trip", {DType::kInt64, {}}));
    Values carried;
    for (size_t k = 0; k < initial.size(); ++k) {
      carried.push_back(inner.graph().AddInput(
          absl::StrFormat("carried_%d", k), {initial[k].dtype(), WithSymbols(inner, steady[k])}));
    }
    const Trip trip = RunBody(inner, carried, body);
    if (inner.HasSequence(trip.carried))
      Fail("its body gives a sequence where a tensor is carried");
    if (ForgetChanged(carried, trip.carried, steady)) continue;

    const std::optional<Size> most = scope.KnownSize(trips);
    const Size count = most && IsAlwaysTrue(scope, starts) && IsAlwaysTrue(inner, trip.goes_on)
                           ? AtLeastZero(scope, *most)
                           : scope.NewSymbol();
    Values inputs = Join({trips, OrTrue(scope, starts)}, initial);
    Shape sizes;
    for (const auto& kept : steady) sizes = Join(sizes, WithSymbols(scope, kept));
    for (const Value& row : trip.rows) {
      Shape empty = {0};
      sizes.push_back(count);
      for (const Size& size : row.shape()) {
        empty.push_back(inner.Owns(size) ? 0 : size);
        sizes.push_back(inner.Owns(size) ? scope.NewSymbol() : size);
      }
      inputs.push_back(Zeros(scope.graph(), {row.dtype(), empty}));
    }
    inputs = Join(inputs, inner.captured());
    const Values outputs = Join(Join({OrTrue(inner, trip.goes_on)}, trip.carried), trip.rows);
    std::vector<Graph> regions;
    regions.push_back(std::move(inner).Finish(outputs));
    return scope.graph()
        .AddNode(GetOp("loop"), inputs, {{"sizes", sizes}, {"carried", initial.size()}},
                 std::move(regions))
        .results();
  }
}

Values Repeat(Scope& scope, const Size& trips, const Values& initial, const LoopBody& body) {
  if (trips.constant() > 0 && trips.offset() <= kMaxUnrolled)
    return Unroll(scope, trips.offset(), initial, body);
  return BuildLoop(scope, SizeValue(scope.graph(), trips), {}, initial, body);
}

Value RowOf(Scope& scope, Value x, Value trip) {
  x = scope.Capture(x);
  if (trip.constant() != nullptr) return Take(x, 0, trip.constant()->IntAt(0));
  // A gather from nothing is an error, even in a body that never runs.
  if (x.shape()[0] == 0) return Zeros(scope.graph(), {x.dtype(), DropFirst(x.shape(), 1)});
  return Gather(x, trip, 0);
}

}  // namespace ferry::onnx_import
