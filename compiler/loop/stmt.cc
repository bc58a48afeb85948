#include "compiler/loop/stmt.h"

#include "common/status.h"
#include "compiler/loop/rewrite.h"

namespace ferry::loop {

void ForEachExpr(Block& block, const std::function<void(Expr&)>& visit) {
  const Overloaded cases{
      [&](For& loop) {
        visit(loop.begin);
        visit(loop.end);
        ForEachExpr(loop.body, visit);
      },
      [&](If& branch) {
        visit(branch.condition);
        ForEachExpr(branch.then_body, visit);
        ForEachExpr(branch.else_body, visit);
      },
      [&](Declare& declare) { visit(declare.value); },
      [&](Assign& assign) { visit(assign.value); },
      [&](Allocate& allocate) {
        if (allocate.scratch_place.defined()) visit(allocate.scratch_place);
      },
      [&](Barrier&) {},
      [&](Shuffle& shuffle) { visit(shuffle.value); },
      [&](Store& store) {
        visit(store.index);
        visit(store.value);
        visit(store.mask);
      },
      [&](Prefetch& prefetch) { visit(prefetch.index); },
  };
  for (Stmt& stmt : block) std::visit(cases, stmt);
}

void ForEachStmt(Block& block, const std::function<void(Stmt&)>& visit) {
  for (Stmt& stmt : block) {
    visit(stmt);
    if (auto* loop = std::get_if<For>(&stmt)) ForEachStmt(loop->body, visit);
    if (auto* branch = std::get_if<If>(&stmt)) {
      ForEachStmt(branch->then_body, visit);
      ForEachStmt(branch->else_body, visit);
    }
  }
}

void ForEachAccess(Block& block, const std::function<void(const Buffer&, const Expr&)>& visit) {
  ForEachStmt(block, [&](Stmt& stmt) {
    if (const auto* store = std::get_if<Store>(&stmt)) visit(store->buffer, store->index);
  });
  ForEachExpr(block, [&](Expr& expr) {
    Walk(expr, [&](const Expr& part) {
      if (part.opcode() == Opcode::kLoad) visit(part->buffer, part.arg(0));
    });
  });
}

Size MostTrips(const Block& block) {
  Size trips = 0;
  for (const Stmt& stmt : block) {
    if (const auto* branch = std::get_if<If>(&stmt)) {
      // Threads that run in step go through both sides.
      trips = trips + MostTrips(branch->then_body) + MostTrips(branch->else_body);
    } else if (const auto* loop = std::get_if<For>(&stmt)) {
      const std::optional<Size> count = (loop->end - loop->begin)->range.high;
      if (!count) Bug("the loop over %s has no bound", loop->variable->text);
      // The test that ends a loop is a trip too, and may pass through the body with no thread
      // active.
      trips = trips + (*count + 1) * (MostTrips(loop->body) + 1);
    }
  }
  return trips;
}

}  // namespace ferry::loop
