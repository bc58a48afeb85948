#include "compiler/loop/evaluate.h"

#include <algorithm>
#include <list>
#include <set>
#include <unordered_map>
#include <utility>

#include "common/status.h"
#include "compiler/loop/cells.h"
#include "compiler/loop/rewrite.h"

namespace ferry::loop {
namespace {

// Enough positions to hide the cost of choosing an operation, and few enough that the lines of a
// strided load are still cached when the next batch reads their neighbours.
constexpr int64_t kBatch = 256;

int64_t Known(const Size& size) {
  if (!size.constant()) Bug("evaluating the size %s, which is not constant", ToString(size));
  return size.offset();
}

// Evaluates an expression for a batch of consecutive values of one variable. Each distinct part is
// a step, which keeps its result until one of its variables moves.
class Evaluator {
 public:
  Evaluator(const Expr& root, const Index& index, const Expr& batched,
            const std::map<Buffer, Tensor>& memory);

  // Moves a variable of the index, or the start of the batch.
  void Move(const Expr& variable, int64_t position) {
    if (const auto found = steps_.find(variable.get()); found != steps_.end()) {
      Move(found->second, position);
    }
  }

  // The values at the first `count` positions. The count may change only when the batch moves.
  std::span<const Cell> Run(int64_t count) {
    count_ = count;
    Refresh(*root_);
    return {root_->cells.data(), static_cast<size_t>(count)};
  }

  // Has the next run read memory afresh.
  void Forget() {
    for (auto& [node, step] : steps_) step.stale = true;
  }

  // How many reductions must be done again when this variable moves.
  int64_t ReductionsOn(const Expr& variable) const;

 private:
  struct Step {
    Expr expr;
    std::vector<Step*> args;
    std::vector<const Cell*> operands;
    const Tensor* source = nullptr;  // Of a load.
    std::set<Step*> variables;       // Those that it depends on.
    std::vector<Step*> dependents;   // Of a variable, itself included.
    int64_t position = 0;            // Of a variable.
    bool varies = false;             // Across the batch. If not, only its first cell is computed,
    bool repeated = false;           // and copied to the rest if a step that varies reads them.
    bool stale = true;
    std::vector<Cell> cells;
  };

  void AddStep(const Expr& expr, const Expr& batched, const std::map<Buffer, Tensor>& memory);
  static void Move(Step& variable, int64_t position);
  void Refresh(Step& step);
  void Reduce(const Step& step, Cells out);
  static void Compute(const Step& step, Cells out);
  static void ComputeLinear(const Step& step, Cells out);

  std::unordered_map<const ExprNode*, Step> steps_;
  Step* root_;
  int64_t count_ = 0;
};

Evaluator::Evaluator(const Expr& root, const Index& index, const Expr& batched,
                     const std::map<Buffer, Tensor>& memory) {
  Walk(root, [&](const Expr& part) { AddStep(part, batched, memory); });
  root_ = &steps_.at(root.get());
  root_->repeated = !root_->varies;
  for (const Step* variable : root_->variables) {
    if (std::ranges::count(index, variable->expr.get(), &Expr::get) == 0) {
      Bug("evaluating the variable %s, which has no value", variable->expr->text);
    }
  }
  const int64_t width = batched.size() ? 1 : std::min(kBatch, Known(ExtentOf(batched)));
  for (auto& [node, step] : steps_) step.cells.resize(step.varies || step.repeated ? width : 1);
  for (auto& [node, step] : steps_) {
    for (const Step* arg : step.args) step.operands.push_back(arg->cells.data());
  }
}

void Evaluator::AddStep(const Expr& expr, const Expr& batched,
                        const std::map<Buffer, Tensor>& memory) {
  if (expr.lanes() != 1) Bug("evaluating a vector, %s", ToString(expr.type()));
  Step& step = steps_[expr.get()];
  step.expr = expr;
  for (const Size& size : expr->sizes) Known(size);
  if (expr.opcode() == Opcode::kLoad) {
    const auto found = memory.find(expr->buffer);
    if (found == memory.end() || found->second.dtype() != expr.dtype()) {
      Bug("no %s tensor is given for the buffer %s", Name(expr.dtype()), expr->buffer->name);
    }
    step.source = &found->second;
  }
  if (expr.opcode() == Opcode::kVariable) {
    step.variables = {&step};
    step.varies = expr.get() == batched.get();
  }
  for (const Expr& operand : expr->args) {
    Step* arg = step.args.emplace_back(&steps_.at(operand.get()));
    step.variables.insert(arg->variables.begin(), arg->variables.end());
    step.varies |= arg->varies;
  }
  if (expr.opcode() == Opcode::kReduce) step.variables.erase(step.args[0]);
  for (Step* variable : step.variables) variable->dependents.push_back(&step);
  if (step.varies && expr.opcode() != Opcode::kLinear) {
    for (Step* arg : step.args) arg->repeated = !arg->varies;
  }
}

int64_t Evaluator::ReductionsOn(const Expr& variable) const {
  const auto found = steps_.find(variable.get());
  if (found == steps_.end()) return 0;
  return std::ranges::count(found->second.dependents, Opcode::kReduce,
                            [](const Step* step) { return step->expr.opcode(); });
}

void Evaluator::Move(Step& variable, int64_t position) {
  if (std::exchange(variable.position, position) == position) return;
  for (Step* step : variable.dependents) step->stale = true;
}

void Evaluator::Refresh(Step& step) {
  if (!step.stale) return;
  const Cells out(step.cells.data(), step.varies ? count_ : 1);
  if (step.expr.opcode() == Opcode::kReduce) {
    Reduce(step, out);
  } else {
    for (Step* arg : step.args) Refresh(*arg);
    Compute(step, out);
  }
  if (step.repeated) std::ranges::fill(step.cells, Cell(step.cells[0]));
  step.stale = false;
}

void Evaluator::Reduce(const Step& step, Cells out) {
  const DType dtype = step.expr.dtype();
  const DType wide = dtype == DType::kFloat32 ? DType::kFloat64 : dtype;
  const Cell* const operands[] = {out.data(), step.operands[1]};
  int64_t extent = Known(ExtentOf(step.expr.arg(0)));
  if (step.args.size() == 3) {
    Step& count = *step.args[2];
    Refresh(count);
    const Cells counts(count.cells.data(), count.varies ? count_ : 1);
    extent = std::ranges::max(counts, {}, &Cell::integer).integer;
  }
  std::ranges::fill(out, CellOf(Identity(step.expr->combine, dtype)));
  for (int64_t k = 0; k < extent; ++k) {
    Move(*step.args[0], k);
    Refresh(*step.args[1]);
    ApplyToCells(step.expr->combine, {wide}, operands, out);
  }
  CastCells(wide, dtype, out.data(), out);
}

void Evaluator::Compute(const Step& step, Cells out) {
  const Expr& expr = step.expr;
  const Operands in = step.operands;
  switch (expr.opcode()) {
    case Opcode::kConstant: out[0] = CellOf(expr); return;
    case Opcode::kVariable:
      for (int64_t position = step.position; Cell & cell : out) cell.integer = position++;
      return;
    case Opcode::kLinear: return ComputeLinear(step, out);
    case Opcode::kCast: return CastCells(expr.arg(0).dtype(), expr.dtype(), in[0], out);
    case Opcode::kBitcast: return BitcastCells(expr.arg(0).dtype(), expr.dtype(), in[0], out);
    case Opcode::kLoad: return LoadCells(*step.source, in[0], in[1], out);
    case Opcode::kSelect:
      for (size_t i = 0; i < out.size(); ++i) out[i] = in[in[0][i].integer != 0 ? 1 : 2][i];
      return;
    case Opcode::kCheckedIndex: {
      const int64_t extent = expr->sizes[0].offset();
      for (size_t i = 0; i < out.size(); ++i) {
        const int64_t value = in[0][i].integer;
        if (in[1][i].integer != 0 && (value < 0 || value >= extent)) Fail("%s", expr->text);
        out[i].integer = std::max<int64_t>(std::min(value, extent - 1), 0);
      }
      return;
    }
    default: return ApplyToCells(expr.opcode(), expr.arg(0).type(), in, out);
  }
}

void Evaluator::ComputeLinear(const Step& step, Cells out) {
  const std::vector<Size>& weights = step.expr->sizes;
  int64_t base = weights.back().offset();
  for (size_t k = 0; k < step.args.size(); ++k) {
    if (!step.args[k]->varies) base += weights[k].offset() * step.operands[k]->integer;
  }
  std::ranges::fill(out, Cell{.integer = base});
  for (size_t k = 0; k < step.args.size(); ++k) {
    if (!step.args[k]->varies) continue;
    const int64_t weight = weights[k].offset();
    const Cell* atom = step.operands[k];
    for (size_t i = 0; i < out.size(); ++i) out[i].integer += weight * atom[i].integer;
  }
}

// The loop over one axis of the result.
struct Loop {
  Expr variable = 0;
  int64_t extent = 1;
  int64_t stride = 0;  // In the result.
  int64_t step = 1;
  int64_t position = 0;
};

// The least distance by which one trip of `loop` moves the store or a load.
int64_t ShortestMove(const Loop& loop, const Expr& value) {
  int64_t shortest = loop.stride;
  Walk(value, [&](const Expr& part) {
    if (part.opcode() != Opcode::kLoad) return;
    const Size stride = StrideOf(part.arg(0), loop.variable).value_or(0);
    if (stride != 0) shortest = std::min(shortest, std::abs(Known(stride)));
  });
  return shortest * loop.step;
}

// Puts innermost, and so first, the loops that repeat no reduction, then those that stay near.
void OrderLoops(std::vector<Loop>& loops, const Expr& value, const Evaluator& evaluator) {
  std::map<const ExprNode*, std::pair<int64_t, int64_t>> costs;
  for (const Loop& loop : loops) {
    costs[loop.variable.get()] = {evaluator.ReductionsOn(loop.variable), ShortestMove(loop, value)};
  }
  std::ranges::sort(loops, {}, [&](const Loop& loop) { return costs[loop.variable.get()]; });
}

// Steps to the next position, or returns false after the last.
bool Advance(std::vector<Loop>& loops, Evaluator& evaluator) {
  for (Loop& loop : loops) {
    loop.position = loop.position + loop.step < loop.extent ? loop.position + loop.step : 0;
    evaluator.Move(loop.variable, loop.position);
    if (loop.position != 0) return true;
  }
  return false;
}

}  // namespace

void Evaluate(const Expr& value, const Index& index, const std::map<Buffer, Tensor>& memory,
              Tensor& result) {
  if (std::ssize(index) != result.rank())
    Bug("%d indices for rank %d", index.size(), result.rank());
  if (result.elements() == 0) return;
  std::vector<Loop> loops(1);  // One trip, which a result of one element is batched along.
  int64_t stride = 1;
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    const int64_t extent = result.dims()[axis];
    if (extent > 1) loops.push_back({index[axis], extent, stride});
    stride *= extent;
  }
  // The innermost of the axes that fill a batch best.
  const auto fill = [](const Loop& loop) { return std::min(loop.extent, kBatch); };
  std::ranges::max_element(loops, {}, fill)->step = kBatch;
  const Expr batched = std::ranges::find(loops, kBatch, &Loop::step)->variable;

  Evaluator evaluator(Cast(result.dtype(), value), index, batched, memory);
  OrderLoops(loops, value, evaluator);
  const Loop& batch = *std::ranges::find(loops, kBatch, &Loop::step);
  do {
    int64_t first = 0;
    for (const Loop& loop : loops) first += loop.position * loop.stride;
    const int64_t count = std::min(kBatch, batch.extent - batch.position);
    StoreCells(evaluator.Run(count), first, batch.stride, result);
  } while (Advance(loops, evaluator));
}

void EvaluateInOrder(const std::vector<Write>& writes, const Index& index,
                     const std::map<Buffer, Tensor>& memory, Tensor& target) {
  std::list<Evaluator> evaluators;  // Of each offset and value in turn.
  for (const auto& [offset, value] : writes) {
    evaluators.emplace_back(offset, index, 0, memory);
    evaluators.emplace_back(Cast(target.dtype(), value), index, 0, memory);
  }
  Dims extents;
  for (const Expr& variable : index)
    extents.push_back(variable.size() ? 1 : Known(ExtentOf(variable)));
  const int64_t count = Product(ToShape(extents)).offset();
  std::vector<Cell> cells;
  for (int64_t position = 0; position < count; ++position) {
    cells.clear();
    for (Evaluator& evaluator : evaluators) {
      int64_t rest = position;
      for (size_t axis = index.size(); axis-- > 0; rest /= extents[axis]) {
        evaluator.Move(index[axis], rest % extents[axis]);
      }
      evaluator.Forget();
      cells.push_back(evaluator.Run(1).front());
    }
    for (size_t i = 0; i < cells.size(); i += 2) {
      StoreCells({&cells[i + 1], 1}, cells[i].integer, 1, target);
    }
  }
}

}  // namespace ferry::loop
