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
      [&](Store& store) {
        visit(store.index);
        visit(store.value);
        visit(store.mask);
      },
      [&](Prefetch& prefetch) { visit(prefetch.index); },
  };
  for (Stmt& stmt : block) std::visit(cases, stmt);
}

}  // namespace ferry::loop
