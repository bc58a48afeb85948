#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "compiler/graph/op.h"
#include "compiler/graph/text.h"
#include "compiler/graph/text_scanner.h"

namespace ferry {
namespace {

constexpr int64_t kLongestList = 64;

std::string Quoted(const std::string& text) { return '"' + absl::Utf8SafeCEscape(text) + '"'; }

std::string NameText(const std::string& name) { return IsBareName(name) ? name : Quoted(name); }

// The shortest text that reads back as this very value.
template <typename Number>
std::string NumberText(Number value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), value).ptr};
}

std::string ElementText(const Tensor& tensor, int64_t i) {
  switch (tensor.dtype()) {
    case DType::kBool: return tensor.IntAt(i) != 0 ? "true" : "false";
    case DType::kUInt64: return NumberText(tensor.As<uint64_t>()[i]);
    case DType::kFloat16:
    case DType::kFloat32: return NumberText(static_cast<float>(tensor.DoubleAt(i)));
    case DType::kFloat64: return NumberText(tensor.DoubleAt(i));
    default: return NumberText(tensor.IntAt(i));
  }
}

// A list has no way to write a NaN's payload, or a true that is not 1.
bool SurvivesAsList(const Tensor& tensor) {
  if (IsInteger(tensor.dtype())) return true;
  Tensor listed(tensor.dtype(), tensor.dims());
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    const double value = tensor.DoubleAt(i);
    listed.SetDouble(i, std::isnan(value) ? std::copysign(NAN, value) : value);
  }
  return listed == tensor;
}

bool IsDefault(const Attr& attr, const OpDef::AttrDef& def) {
  if (!def.default_value) return false;
  if (attr.kind() != AttrKind::kFloat) return attr == *def.default_value;
  return std::bit_cast<uint64_t>(std::get<double>(attr)) ==
         std::bit_cast<uint64_t>(std::get<double>(*def.default_value));
}

// Prints one graph or region, from `graph` to its closing brace.
class Printer {
 public:
  Printer(const PrintOptions& options, int depth, std::string& out)
      : options_(options), depth_(depth), out_(out) {}

  void Print(const Graph& graph);
  void PrintAttr(const Attr& attr);

 private:
  void NewLine(int depth) { out_ += "\n" + std::string(2 * static_cast<size_t>(depth), ' '); }
  std::string Define(Value value, const std::string& name);
  std::string FreshName();
  std::string Use(Value value) const { return value ? names_.at(value) : "_"; }
  void PrintNode(const Node& node);
  // `gap` stands before a brace.
  void PrintContents(const Tensor& tensor, const std::string& gap);

  const PrintOptions& options_;
  int depth_;
  std::string& out_;
  std::map<Value, std::string> names_;
  std::set<std::string> input_names_;
  int last_number_ = 0;
};

void Printer::Print(const Graph& graph) {
  out_ += "graph(";
  for (const char* separator = ""; const auto& [name, value] : graph.inputs()) {
    input_names_.insert(name);
    out_ += std::exchange(separator, ", ") + Define(value, name);
    if (const std::optional<Tensor> default_value = graph.DefaultOf(name)) {
      out_ += " =";
      PrintContents(*default_value, " ");
    }
  }
  out_ += ") {";
  for (const Check& check : graph.checks()) {
    if (check.provisional) continue;
    NewLine(depth_ + 1);
    absl::StrAppendFormat(&out_, "require %s %s %s %s", ToString(check.left),
                          check.relation == Check::Relation::kEqual ? "==" : "<=",
                          ToString(check.right), Quoted(check.reason));
  }
  for (const auto& node : graph.nodes()) {
    if (!node->Is("input")) PrintNode(*node);
  }
  NewLine(depth_ + 1);
  out_ += "return";
  for (const char* separator = " "; const auto& [name, value] : graph.outputs()) {
    out_ += std::exchange(separator, ", ") + NameText(name) + " = " + Use(value);
  }
  NewLine(depth_);
  out_ += "}";
}

std::string Printer::Define(Value value, const std::string& name) {
  names_[value] = "%" + NameText(name);
  return Use(value) + ": " + ToString(value.type());
}

std::string Printer::FreshName() {
  while (true) {
    std::string name = std::to_string(++last_number_);
    if (!input_names_.contains(name)) return name;
  }
}

void Printer::PrintNode(const Node& node) {
  NewLine(depth_ + 1);
  for (const char* separator = ""; const Value& result : node.results()) {
    out_ += std::exchange(separator, ", ") + Define(result, FreshName());
  }
  out_ += " = " + node.op->name + "(";
  for (const char* separator = ""; const Value& input : node.inputs) {
    out_ += std::exchange(separator, ", ") + Use(input);
  }
  for (const char* separator = node.inputs.empty() ? "" : "; "; const auto& def : node.op->attrs) {
    const Attr& attr = node.attrs.at(def.name);
    if (IsDefault(attr, def)) continue;
    out_ += std::exchange(separator, ", ") + def.name + "=";
    PrintAttr(attr);
  }
  out_ += ")";
  if (options_.origins && !node.origins.empty()) {
    const auto append = [](std::string* out, const std::string& name) { *out += Quoted(name); };
    out_ += " from(" + absl::StrJoin(node.origins, ", ", append) + ")";
  }
  for (const Graph& region : node.regions) {
    out_ += " ";
    Printer(options_, depth_ + 1, out_).Print(region);
  }
}

void Printer::PrintAttr(const Attr& attr) {
  switch (attr.kind()) {
    case AttrKind::kSize: out_ += ToString(std::get<Size>(attr)); break;
    case AttrKind::kFloat: out_ += NumberText(std::get<double>(attr)); break;
    case AttrKind::kString: out_ += NameText(std::get<std::string>(attr)); break;
    case AttrKind::kSizes: out_ += ToString(std::get<Shape>(attr)); break;
    case AttrKind::kTensor:
      out_ += ToString(TypeOf(std::get<Tensor>(attr)));
      PrintContents(std::get<Tensor>(attr), "");
      break;
  }
}

void Printer::PrintContents(const Tensor& tensor, const std::string& gap) {
  if (options_.max_constant_elements >= 0 && tensor.elements() > options_.max_constant_elements) {
    out_ += gap + "{...}";
  } else if (tensor.elements() <= kLongestList && SurvivesAsList(tensor)) {
    out_ += gap + "{";
    for (int64_t i = 0; i < tensor.elements(); ++i) {
      out_ += (i == 0 ? "" : ", ") + ElementText(tensor, i);
    }
    out_ += "}";
  } else {
    const std::string_view bytes = tensor.bytes().view();
    out_ += " base64 \"";
    out_ += absl::Base64Escape({bytes.data(), bytes.size()});
    out_ += '"';
  }
}

}  // namespace

std::string AttrText(const Attr& attr) {
  std::string text;
  Printer({}, 0, text).PrintAttr(attr);
  return text;
}

std::string ToString(const Graph& graph, const PrintOptions& options) {
  std::string text = absl::StrFormat("ferry %d\n", kGraphTextVersion);
  Printer(options, 0, text).Print(graph);
  text += "\n";
  return text;
}

}  // namespace ferry
