#include "compiler/loop/print.h"

#include <array>
#include <bit>
#include <charconv>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/status.h"

namespace ferry::loop {
namespace {

// How an operation is written: between its two operands if it is a sign, else as a call.
const char* Spelling(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAdd: return "+";
    case Opcode::kSub: return "-";
    case Opcode::kMul: return "*";
    case Opcode::kDiv: return "/";
    case Opcode::kMin: return "min";
    case Opcode::kMax: return "max";
    case Opcode::kAnd: return "&";
    case Opcode::kOr: return "|";
    case Opcode::kXor: return "^";
    case Opcode::kShiftLeft: return "<<";
    case Opcode::kShiftRight: return ">>";
    case Opcode::kMulAdd: return "muladd";
    case Opcode::kDotUnsigned: return "dot_unsigned";
    case Opcode::kDotSigned: return "dot_signed";
    case Opcode::kDotPairs: return "dot_pairs";
    case Opcode::kDotMatrix: return "dot_matrix";
    case Opcode::kPopcount: return "popcount";
    case Opcode::kJoinLanes: return "join_lanes";
    case Opcode::kNot: return "not";
    case Opcode::kNegate: return "negate";
    case Opcode::kAbs: return "abs";
    case Opcode::kFloor: return "floor";
    case Opcode::kCeil: return "ceil";
    case Opcode::kRound: return "round";
    case Opcode::kSqrt: return "sqrt";
    case Opcode::kExp: return "exp";
    case Opcode::kLog: return "log";
    case Opcode::kSigmoid: return "sigmoid";
    case Opcode::kTanh: return "tanh";
    case Opcode::kErf: return "erf";
    case Opcode::kSin: return "sin";
    case Opcode::kCos: return "cos";
    case Opcode::kPow: return "pow";
    case Opcode::kEqual: return "==";
    case Opcode::kLess: return "<";
    case Opcode::kLessEqual: return "<=";
    case Opcode::kSelect: return "select";
    default: Bug("opcode %d has no spelling", static_cast<int>(opcode));
  }
}

// Braces keep symbols apart from variables, and a size's arithmetic from an index's.
std::string SizeText(const Size& size) {
  return size.constant() ? ferry::ToString(size) : "{" + ferry::ToString(size) + "}";
}

// The shortest text that reads back as this very value, then its type: "0.1:float32".
std::string ConstantText(const Expr& constant) {
  const DType dtype = constant.dtype();
  if (dtype == DType::kBool) return constant.Is(true) ? "true" : "false";
  std::array<char, 32> text{};
  const auto write = [&](auto value) { std::to_chars(text.begin(), text.end() - 1, value); };
  if (dtype == DType::kFloat64) {
    write(constant->real);
  } else if (IsFloat(dtype)) {
    write(static_cast<float>(constant->real));
  } else if (IsUnsigned(dtype)) {
    write(static_cast<uint64_t>(constant->integer));
  } else {
    write(constant->integer);
  }
  return absl::StrFormat("%s:%s", text.data(), Name(dtype));
}

std::string LinearText(const std::vector<std::string>& atoms, const std::vector<Size>& weights) {
  if (atoms.empty()) return SizeText(weights[0]);
  std::vector<std::string> terms;
  for (size_t i = 0; i < atoms.size(); ++i) {
    terms.push_back(weights[i] == 1 ? atoms[i] : SizeText(weights[i]) + "*" + atoms[i]);
  }
  if (weights.back() != 0) terms.push_back(SizeText(weights.back()));
  return "(" + absl::StrJoin(terms, " + ") + ")";
}

std::string MaskText(const std::string& mask) { return mask == "true" ? "" : " if " + mask; }

// A part that is used twice, or is long, gets a line of its own before the first statement that
// uses it: `$3 = ...`. That only abbreviates text, and says nothing of when the part is evaluated.
class Printer {
 public:
  // Every expression must be counted before any is printed.
  void Count(const Expr& expr) { ++PartOf(expr).uses; }
  std::string Text(const Expr& expr);
  void PrintKernel(const Kernel& kernel);

  std::string Finish() && { return std::move(lines_); }

 private:
  // What all expressions of one structure share.
  struct Part {
    int uses = 0;
    std::string text;
  };
  using Structure = std::tuple<Opcode, std::string, int64_t, uint64_t, Opcode, Buffer, std::string,
                               std::vector<Part*>>;

  static constexpr size_t kLongPart = 80;

  Part& PartOf(const Expr& expr);
  std::string Compose(const Expr& expr, const std::vector<std::string>& args);
  std::string NameOf(const Buffer& buffer);
  std::string Declaration(const Expr& variable);
  void Line(const std::string& text) { lines_ += std::string(indent_, ' ') + text + "\n"; }
  void PrintBlock(const std::string& opening, const Block& block);
  void PrintStmt(const Stmt& stmt);

  std::map<Structure, Part> parts_;
  std::unordered_map<const ExprNode*, Part*> seen_;
  std::map<Buffer, size_t> buffers_;
  int variables_ = 0;
  int abbreviations_ = 0;
  int indent_ = 0;
  std::string lines_;
};

Printer::Part& Printer::PartOf(const Expr& expr) {
  if (const auto found = seen_.find(expr.get()); found != seen_.end()) return *found->second;
  std::vector<Part*> args;
  args.reserve(expr->args.size());
  for (const Expr& arg : expr->args) args.push_back(&PartOf(arg));
  const auto [entry, added] = parts_.try_emplace(
      {expr.opcode(), ToString(expr.type()), expr->integer, std::bit_cast<uint64_t>(expr->real),
       expr->combine, expr->buffer, ferry::ToString(expr->sizes), args});
  if (added) {
    for (Part* arg : args) ++arg->uses;
  }
  seen_[expr.get()] = &entry->second;
  return entry->second;
}

std::string Printer::Text(const Expr& expr) {
  Part& part = PartOf(expr);
  if (!part.text.empty()) return part.text;
  std::vector<std::string> args;
  args.reserve(expr->args.size());
  for (const Expr& arg : expr->args) args.push_back(Text(arg));
  part.text = Compose(expr, args);
  if (!args.empty() && (part.uses > 1 || part.text.size() > kLongPart)) {
    const std::string name = absl::StrFormat("$%d", abbreviations_++);
    Line(name + " = " + std::exchange(part.text, name));
  }
  return part.text;
}

std::string Printer::Compose(const Expr& expr, const std::vector<std::string>& args) {
  switch (expr.opcode()) {
    case Opcode::kConstant: return ConstantText(expr);
    case Opcode::kVariable: return absl::StrFormat("%s.%d", expr->text, variables_++);
    case Opcode::kLane: return absl::StrFormat("lane(%d)", expr.lanes());
    case Opcode::kLinear: return LinearText(args, expr->sizes);
    case Opcode::kCast: return absl::StrFormat("%s(%s)", Name(expr.dtype()), args[0]);
    case Opcode::kBitcast: return absl::StrFormat("bits_as_%s(%s)", Name(expr.dtype()), args[0]);
    case Opcode::kLoad:
      return absl::StrFormat("%s[%s%s]", NameOf(expr->buffer), args[0], MaskText(args[1]));
    case Opcode::kCheckedIndex:
      return absl::StrFormat("checked(%s < %s%s)", args[0], SizeText(expr->sizes[0]),
                             MaskText(args[1]));
    case Opcode::kReduce:
      return absl::StrFormat("reduce(%s, %s < %s, %s)", Spelling(expr->combine), args[0],
                             SizeText(ExtentOf(expr.arg(0))), args[1]);
    case Opcode::kZip:
      return absl::StrFormat("zip(%s, %s, run %d, half %d)", args[0], args[1], expr->integer / 2,
                             expr->integer % 2);
    case Opcode::kLaneOf: return absl::StrFormat("%s.lane%d", args[0], expr->integer);
    case Opcode::kReduceLanes:
      return absl::StrFormat("reduce_lanes(%s, %s)", Spelling(expr->combine), args[0]);
    default: break;
  }
  const char* spelling = Spelling(expr.opcode());
  return absl::ascii_isalpha(spelling[0])
             ? absl::StrFormat("%s(%s)", spelling, absl::StrJoin(args, ", "))
             : absl::StrFormat("(%s %s %s)", args[0], spelling, args[1]);
}

std::string Printer::NameOf(const Buffer& buffer) {
  const size_t number = buffers_.try_emplace(buffer, buffers_.size()).first->second;
  return absl::StrFormat("@%s.%d", buffer->name, number);
}

std::string Printer::Declaration(const Expr& variable) {
  return Text(variable) + ": " + ToString(variable.type());
}

void Printer::PrintBlock(const std::string& opening, const Block& block) {
  Line(opening + " {");
  indent_ += 2;
  for (const Stmt& stmt : block) PrintStmt(stmt);
  indent_ -= 2;
  Line("}");
}

// Each operand is put into words by a statement of its own, which fixes the order of the numbers.
void Printer::PrintStmt(const Stmt& stmt) {
  const Overloaded cases{
      [&](const For& loop) {
        const std::string begin = Text(loop.begin);
        const std::string end = Text(loop.end);
        PrintBlock(absl::StrFormat("for %s from %s to %s", Text(loop.variable), begin, end),
                   loop.body);
      },
      [&](const If& branch) {
        PrintBlock("if " + Text(branch.condition), branch.then_body);
        if (!branch.else_body.empty()) PrintBlock("else", branch.else_body);
      },
      [&](const Declare& declare) {
        const std::string value = Text(declare.value);
        Line(Declaration(declare.variable) + " = " + value);
      },
      [&](const Assign& assign) {
        const std::string value = Text(assign.value);
        Line(Text(assign.variable) + " = " + value);
      },
      [&](const Allocate& allocate) {
        if (allocate.scratch_place.defined()) {
          const std::string place = Text(allocate.scratch_place);
          return Line(absl::StrFormat("scratch %s: %s from %s", NameOf(allocate.buffer),
                                      Name(allocate.buffer->dtype), place));
        }
        Line(absl::StrFormat("%s %s: %s[%d]", allocate.shared ? "shared" : "allocate",
                             NameOf(allocate.buffer), Name(allocate.buffer->dtype),
                             allocate.elements));
      },
      [&](const Store& store) {
        const std::string index = Text(store.index);
        const std::string mask = MaskText(Text(store.mask));
        const std::string value = Text(store.value);
        Line(absl::StrFormat("%s[%s%s] = %s", NameOf(store.buffer), index, mask, value));
      },
      [&](const Barrier&) { Line("barrier"); },
      [&](const Shuffle& shuffle) {
        const std::string value = Text(shuffle.value);
        Line(absl::StrFormat("%s = shuffle(%s, %d)", Declaration(shuffle.variable), value,
                             shuffle.distance));
      },
      [&](const Prefetch& prefetch) {
        const std::string index = Text(prefetch.index);
        Line(absl::StrFormat("prefetch %s[%s]", NameOf(prefetch.buffer), index));
      },
  };
  std::visit(cases, stmt);
}

void Printer::PrintKernel(const Kernel& kernel) {
  std::vector<std::string> parameters;
  parameters.reserve(kernel.buffers.size());
  for (const Buffer& buffer : kernel.buffers) {
    parameters.push_back(NameOf(buffer) + ": " + Name(buffer->dtype));
  }
  const auto range = [&](const Expr& i) { return Text(i) + " < " + SizeText(ExtentOf(i)); };
  std::string header = absl::StrFormat("kernel %s(%s) for %s", kernel.name,
                                       absl::StrJoin(parameters, ", "), range(kernel.task));
  if (kernel.thread.defined()) header += ", " + range(kernel.thread);
  PrintBlock(header, kernel.body);
}

}  // namespace

std::string ToString(const Expr& expr) {
  Printer printer;
  printer.Count(expr);
  const std::string last = printer.Text(expr);
  return std::move(printer).Finish() + last;
}

std::string ToString(const Kernel& kernel) {
  Printer printer;
  Block body = kernel.body;
  ForEachExpr(body, [&](const Expr& expr) { printer.Count(expr); });
  printer.PrintKernel(kernel);
  return std::move(printer).Finish();
}

}  // namespace ferry::loop
