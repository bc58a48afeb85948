#include "compiler/loop/rewrite.h"

#include <unordered_map>
#include <unordered_set>

namespace ferry::loop {
namespace {

using Rule = std::function<Expr(const Expr&)>;
using Rewritten = std::unordered_map<const ExprNode*, Expr>;

void WalkNew(const Expr& expr, const std::function<void(const Expr&)>& visit,
             std::unordered_set<const ExprNode*>& seen) {
  if (!seen.insert(expr.get()).second) return;
  for (const Expr& arg : expr->args) WalkNew(arg, visit, seen);
  visit(expr);
}

Expr RewriteNew(const Expr& expr, const Rule& rule, Rewritten& done) {
  if (const auto found = done.find(expr.get()); found != done.end()) return found->second;
  std::vector<Expr> args;
  args.reserve(expr->args.size());
  for (const Expr& arg : expr->args) args.push_back(RewriteNew(arg, rule, done));
  return done[expr.get()] = rule(WithArgs(expr, std::move(args)));
}

}  // namespace

void Walk(const Expr& expr, const std::function<void(const Expr&)>& visit) {
  std::unordered_set<const ExprNode*> seen;
  WalkNew(expr, visit, seen);
}

Expr Rewrite(const Expr& expr, const Rule& rule) {
  Rewritten done;
  return RewriteNew(expr, rule, done);
}

bool Uses(const Expr& expr, const Expr& variable) {
  if (variable.opcode() != Opcode::kVariable || expr->newest_variable < variable->integer) {
    return false;
  }
  bool found = false;
  Walk(expr, [&](const Expr& part) { found |= part.get() == variable.get(); });
  return found;
}

Expr Substitute(const Expr& expr, const Bindings& bindings) {
  Rewritten done;
  for (const auto& [from, to] : bindings) {
    if (!from.size()) done[from.get()] = to;
  }
  return RewriteNew(expr, [](const Expr& part) { return part; }, done);
}

Expr Guard(const Expr& condition, const Expr& expr) {
  if (condition.Is(true)) return expr;
  return Rewrite(expr, [&](const Expr& part) {
    const bool has_mask = part.opcode() == Opcode::kLoad || part.opcode() == Opcode::kCheckedIndex;
    return has_mask ? WithArgs(part, {part.arg(0), part.arg(1) & condition}) : part;
  });
}

Expr IfThenElse(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  // A load that is not wanted gives 0 by itself.
  if (if_true.opcode() == Opcode::kLoad && if_false.size() == Size(0) &&
      condition.lanes() <= if_true.lanes())
    return Guard(condition, if_true);
  return Select(condition, Guard(condition, if_true), Guard(!condition, if_false));
}

}  // namespace ferry::loop
