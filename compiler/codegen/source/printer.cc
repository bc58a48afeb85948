#include "compiler/codegen/source/printer.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "common/status.h"
#include "compiler/loop/index.h"
#include "compiler/loop/rewrite.h"

namespace ferry::source {
namespace {

using loop::Expr;
using loop::kIndexType;
using loop::Opcode;
using loop::Type;

constexpr Type kBoolType{DType::kBool};

// A longer operand gets a line of its own.
constexpr size_t kLongestOperand = 60;

std::map<loop::Buffer, int> WidestRuns(loop::Block block) {
  std::map<loop::Buffer, int> widest;
  const auto note = [&](const loop::Buffer& buffer, const Expr& index, const Expr& mask) {
    widest[buffer] = std::max(widest[buffer], AlignedRun(index, mask));
  };
  ForEachStmt(block, [&](loop::Stmt& stmt) {
    if (auto* store = std::get_if<loop::Store>(&stmt))
      note(store->buffer, store->index, store->mask);
  });
  ForEachExpr(block, [&](Expr& expr) {
    Walk(expr, [&](const Expr& part) {
      if (part.opcode() == Opcode::kLoad) note(part->buffer, part.arg(0), part.arg(1));
    });
  });
  return widest;
}

// Whether a lane of `value` may depend on another lane of `variable`.
bool CrossesLanes(const Expr& value, const Expr& variable) {
  bool crosses = false;
  Walk(value, [&](const Expr& part) {
    crosses |=
        part.lanes() == 1 && !part->args.empty() && part.arg(0).lanes() > 1 && Uses(part, variable);
  });
  return crosses;
}

// Adds a term, which may start with a minus, to the text of a sum.
void AddTerm(std::string& sum, const std::string& term) {
  if (sum.empty()) {
    sum = term;
  } else {
    sum += term.starts_with('-') ? " - " + term.substr(1) : " + " + term;
  }
}

class Printer {
 public:
  Printer(const LoweredKernel& lowered, Arithmetic& math, Memory& memory, Writer& out)
      : lowered_(lowered),
        math_(math),
        memory_(memory),
        out_(out),
        widest_runs_(WidestRuns(lowered.kernel.body)) {}

  void PrintKernel() {
    const loop::Kernel& kernel = lowered_.kernel;
    for (int i = 0; i < std::ssize(lowered_.scalars); ++i) {
      scalars_.push_back(out_.NewName("size"));
      Define(kIndexType, scalars_.back(), memory_.Scalar(i));
    }
    Define(kIndexType, NewVariable(kernel.task), memory_.Task());
    if (kernel.thread.defined()) Define(kIndexType, NewVariable(kernel.thread), memory_.Thread());
    Print(kernel.body);
  }

  void operator()(const loop::For& loop) {
    StartStatement({loop.begin, loop.end}, 1);
    const std::string type = math_.TypeName(kIndexType);
    const std::string begin = Print(loop.begin);
    const std::string end = loop.end.size() ? Print(loop.end) : out_.Copy(type, Print(loop.end));
    const std::string i = NewVariable(loop.variable);
    out_.Open(absl::StrFormat("for (%s %s = %s; %s; ++%s)", type, i, begin, Infix(i, "<", end), i));
    Print(loop.body);
    out_.Close();
  }

  void operator()(const loop::If& branch) {
    StartStatement({branch.condition}, 1);
    out_.Open("if (" + Print(branch.condition) + ")");
    Print(branch.then_body);
    if (!branch.else_body.empty()) out_.Else();
    Print(branch.else_body);
    out_.Close();
  }

  void operator()(const loop::Declare& declare) {
    const Expr& variable = declare.variable;
    StartStatement({declare.value}, variable.lanes());
    const std::vector<std::string> values = PrintLanes(declare.value, variable.lanes());
    NewVariable(variable);
    for (int lane = 0; lane < variable.lanes(); ++lane) {
      Define(variable.type(), NameOf(variable, lane), values[lane]);
    }
  }

  void operator()(const loop::Assign& assign) {
    const Expr& variable = assign.variable;
    StartStatement({assign.value}, variable.lanes());
    std::vector<std::string> values = PrintLanes(assign.value, variable.lanes());
    if (CrossesLanes(assign.value, variable)) {
      for (std::string& value : values) value = out_.Copy(math_.TypeName(variable.type()), value);
    }
    for (int lane = 0; lane < variable.lanes(); ++lane) {
      out_.Line(NameOf(variable, lane) + " = " + values[lane] + ";");
    }
  }

  // Every lane is evaluated before any is stored.
  void operator()(const loop::Store& store) {
    const int lanes = store.index.lanes();
    StartStatement({store.index, store.value, store.mask}, lanes);
    const int length = RunLength(store.buffer, store.index, store.mask);
    const std::vector<std::string> values = PrintLanes(store.value, lanes);
    const std::vector<std::string> masks = PrintLanes(store.mask, lanes);
    std::vector<std::string> runs(lanes);
    for (int lane = 0; lane < lanes; lane += length) runs[lane] = Run(store.index, lane, length);

    const bool masked = !store.mask.Is(true);
    const int lanes_in_mask = lanes / store.mask.lanes();
    for (int lane = 0; lane < lanes; lane += length) {
      if (masked && lane % lanes_in_mask == 0) out_.Open("if (" + masks[lane] + ")");
      const auto first = values.begin() + lane;
      memory_.Store(store.buffer, runs[lane], std::vector(first, first + length));
      if (masked && (lane + length) % lanes_in_mask == 0) out_.Close();
    }
  }

  void operator()(const loop::Allocate& allocate) {
    memory_.Allocate(allocate, widest_runs_[allocate.buffer]);
  }
  void operator()(const loop::Barrier&) { memory_.Barrier(); }
  void operator()(const loop::Shuffle&) { Bug("only CUDA has warps"); }
  void operator()(const loop::Prefetch&) {}

 private:
  void Print(const loop::Block& block) {
    for (const loop::Stmt& stmt : block) std::visit(*this, stmt);
  }

  // Forgets the values of the last statement, and finds the shared parts of this one.
  void StartStatement(const std::vector<Expr>& roots, int lanes) {
    out_.Forget();
    values_.clear();
    uses_.clear();
    for (const Expr& root : roots) CountUse(root, lanes);
  }

  void CountUse(const Expr& expr, int user_lanes) {
    const bool first = !uses_.contains(expr.get());
    uses_[expr.get()] += std::max(1, user_lanes / expr.lanes());
    if (!first) return;
    for (const Expr& arg : expr->args) CountUse(arg, expr.lanes());
  }

  std::string NewVariable(const Expr& variable) {
    return variables_[variable->integer] = out_.NewName(variable->text);
  }

  std::string NameOf(const Expr& variable, int lane) const {
    const std::string& name = variables_.at(variable->integer);
    return variable.lanes() == 1 ? name : name + "_" + std::to_string(lane);
  }

  void Define(Type type, const std::string& name, const std::string& value) {
    out_.Line(absl::StrFormat("%s %s = %s;", math_.TypeName(type), name, value));
  }

  std::string Let(Type type, const std::string& value) {
    return out_.Let(math_.TypeName(type), value);
  }

  std::vector<std::string> PrintLanes(const Expr& expr, int lanes) {
    std::vector<std::string> values(lanes);
    for (int lane = 0; lane < lanes; ++lane) values[lane] = Print(expr, lane);
    return values;
  }

  std::string Print(const Expr& expr, int lane = 0) {
    if (expr.opcode() == Opcode::kConstant) return math_.Constant(expr);
    if (expr.lanes() == 1) lane = 0;
    const std::pair key(expr.get(), lane);
    if (const auto found = values_.find(key); found != values_.end()) return found->second;
    std::string value = PrintNew(expr, lane);
    if (uses_[expr.get()] > 1) value = Let(expr.type(), value);
    return values_[key] = value;
  }

  std::string PrintNew(const Expr& e, int lane) {
    switch (e.opcode()) {
      case Opcode::kVariable: return NameOf(e, lane);
      case Opcode::kLane: return math_.Constant(lane);
      case Opcode::kLinear: return Linear(e, lane, /*divisor=*/1);
      case Opcode::kLoad: return Load(e, lane);
      case Opcode::kCheckedIndex: return CheckedIndex(e, lane);
      case Opcode::kLaneOf: return Print(e.arg(0), static_cast<int>(e->integer));
      case Opcode::kReduceLanes: return ReduceLanes(e);
      case Opcode::kJoinLanes: return JoinLanes(e, lane);
      case Opcode::kReduce: Bug("a reduction was not lowered");
      default: break;
    }
    const std::vector<std::string> x = Operands(e, lane);
    const Type type = e.arg(0).type();
    switch (e.opcode()) {
      case Opcode::kCast: return math_.Cast(x[0], type, e.type());
      case Opcode::kBitcast: return math_.Bitcast(x[0], type.dtype, e.dtype());
      case Opcode::kSelect: return math_.Select(e.type(), x[0], x[1], x[2]);
      default: break;
    }
    if (e.opcode() == Opcode::kDiv && type.is_index) {
      return math_.DivideIndex(x[0], x[1], !(e.arg(0) >= 0).Is(true));
    }
    return math_.Apply(e.opcode(), type, x);
  }

  std::vector<std::string> Operands(const Expr& e, int lane) {
    std::vector<std::string> x;
    for (const Expr& arg : e->args) {
      const std::string value = Print(arg, lane);
      x.push_back(value.size() > kLongestOperand ? Let(arg.type(), value) : value);
    }
    // A front end folds constants by rules of its own, such as floats in double precision.
    if (e->newest_variable == 0) x[0] = out_.Copy(math_.TypeName(e.arg(0).type()), x[0]);
    return x;
  }

  // `divisor` divides the size exactly.
  std::string PrintSize(const Size& size, int divisor = 1) {
    if (size.constant()) return math_.Constant(size / divisor);
    const auto found = std::ranges::find(lowered_.scalars, size - size.offset());
    if (found == lowered_.scalars.end()) Bug("the size %s is not a scalar", ToString(size));
    std::string sum = scalars_[found - lowered_.scalars.begin()];
    if (size.offset() != 0) AddTerm(sum, math_.Constant(size.offset()));
    if (divisor == 1) return sum;
    return math_.DivideIndex(sum, math_.Constant(divisor), /*may_be_negative=*/true);
  }

  // `divisor` divides every size of `e` exactly. The outermost loop's terms come first, so that
  // each partial sum can leave its loop, and the number last, so that it can join an address.
  std::string Linear(const Expr& e, int lane, int divisor) {
    std::string sum;
    int64_t number = 0;
    if (const Size& constant = e->sizes.back(); constant.constant()) {
      number = constant.offset() / divisor;
    } else {
      sum = PrintSize(constant, divisor);
      if (divisor > 1) sum = Operand(sum);
    }
    for (size_t i = 0; i < e->args.size(); ++i) {
      const Expr& atom = e->args[i];
      // The scalar terms stand first, and all lanes share their sum.
      if (atom.lanes() > 1 && !sum.empty()) sum = Let(kIndexType, sum);
      if (atom.opcode() == Opcode::kLane && e->sizes[i].constant()) {
        number += lane * e->sizes[i].offset();
      } else {
        AddTerm(sum, Term(Print(atom, lane), PrintSize(e->sizes[i], divisor)));
      }
    }
    if (number != 0 || sum.empty()) AddTerm(sum, math_.Constant(number));
    return sum;
  }

  static std::string Term(const std::string& atom, const std::string& weight) {
    if (IsLiteral(weight) && weight.starts_with('-')) return "-" + Term(atom, weight.substr(1));
    return weight == "1" ? Operand(atom) : Infix(atom, "*", weight);
  }

  int RunLength(const loop::Buffer& buffer, const Expr& index, const Expr& mask) const {
    return std::min(AlignedRun(index, mask), memory_.LongestRun(buffer));
  }

  // Which run of `length` elements starts at a lane of `index`.
  std::string Run(const Expr& index, int lane, int length) {
    if (length == 1) return Print(index, lane);
    return Linear(DenseBase(index).value() + lane, /*lane=*/0, length);
  }

  // The lanes of a run share one read, as the Writer gives each the same temporary. A masked lane
  // reads run 0, which costs less than a branch.
  std::string Load(const Expr& load, int lane) {
    const Expr& mask = load.arg(1);
    const int length = RunLength(load->buffer, load.arg(0), mask);
    const auto read = [&](const std::string& run) {
      return memory_.Load(load->buffer, run, length)[lane % length];
    };
    const std::string run = Run(load.arg(0), lane - (lane % length), length);
    if (mask.Is(true)) return read(run);
    const std::string wanted = Let(kBoolType, Print(mask, lane));
    const std::string value = read(math_.Select(kIndexType, wanted, run, math_.Constant(0)));
    return math_.Select(load.type(), wanted, value,
                        math_.Constant(loop::IntConstant(load.dtype(), 0)));
  }

  std::string CheckedIndex(const Expr& check, int lane) {
    constexpr Type kSigned{DType::kInt64};
    constexpr Type kUnsigned{DType::kUInt64};
    const std::string value = Let(kSigned, Print(check.arg(0), lane));
    const std::string extent = math_.Cast(PrintSize(check->sizes[0]), kIndexType, kUnsigned);
    const std::string valid =
        Let(kBoolType,
            math_.Apply(Opcode::kLess, kUnsigned, {math_.Cast(value, kSigned, kUnsigned), extent}));
    if (!check->text.empty()) {
      std::string fails = math_.Apply(Opcode::kNot, kBoolType, {valid});
      if (!check.arg(1).Is(true)) {
        fails = math_.Apply(Opcode::kAnd, kBoolType, {fails, Print(check.arg(1), lane)});
      }
      const auto place = std::ranges::find(lowered_.errors, check->text) - lowered_.errors.begin();
      out_.Open("if (" + fails + ")");
      memory_.ReportError(static_cast<int>(place) + 1);
      out_.Close();
    }
    return Let(kIndexType, math_.Select(kIndexType, valid, math_.Cast(value, kSigned, kIndexType),
                                        math_.Constant(0)));
  }

  std::string ReduceLanes(const Expr& e) {
    std::vector<std::string> x = PrintLanes(e.arg(0), e.arg(0).lanes());
    for (size_t half = x.size() / 2; half > 0; half /= 2) {
      for (size_t i = 0; i < half; ++i) {
        x[i] = Let(e.type(), math_.Apply(e->combine, e.type(), {x[i], x[i + half]}));
      }
    }
    return x[0];
  }

  std::string JoinLanes(const Expr& e, int lane) {
    constexpr Type kWord{DType::kInt32};
    const auto number = [&](int value) {
      return math_.Constant(loop::IntConstant(kWord.dtype, value));
    };
    const int parts = e.arg(0).lanes() / e.lanes();
    const int bits = 32 / parts;
    std::string word = number(0);
    for (int i = 0; i < parts; ++i) {
      const std::string part =
          math_.Cast(Print(e.arg(0), (lane * parts) + i), e.arg(0).type(), kWord);
      const std::string field = math_.Apply(Opcode::kAnd, kWord, {part, number((1 << bits) - 1)});
      const std::string moved = math_.Apply(Opcode::kShiftLeft, kWord, {field, number(i * bits)});
      word = Let(kWord, i == 0 ? field : math_.Apply(Opcode::kOr, kWord, {word, moved}));
    }
    return word;
  }

  const LoweredKernel& lowered_;
  Arithmetic& math_;
  Memory& memory_;
  Writer& out_;
  std::map<loop::Buffer, int> widest_runs_;
  std::vector<std::string> scalars_;
  std::unordered_map<int64_t, std::string> variables_;  // Names, by identity.
  // How often the current statement uses each of its parts, and the lanes printed so far.
  std::unordered_map<const loop::ExprNode*, int> uses_;
  std::map<std::pair<const loop::ExprNode*, int>, std::string> values_;
};

}  // namespace

void PrintBody(const LoweredKernel& kernel, Arithmetic& math, Memory& memory, Writer& out) {
  Printer(kernel, math, memory, out).PrintKernel();
}

}  // namespace ferry::source
