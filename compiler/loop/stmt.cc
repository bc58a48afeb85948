#include "compiler/loop/stmt.h"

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
      [&](Allocate&) {},
      [&](Barrier&) {},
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

}  // namespace ferry::loop
