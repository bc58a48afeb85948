#include "compiler/graph/op.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"

namespace ferry {
namespace {

template <typename T>
const T& Get(const Node& node, std::string_view name) {
  const auto found = node.attrs.find(name);
  if (found == node.attrs.end()) Bug("%s has no attribute %s", node.op->name, name);
  return std::get<T>(found->second);
}

int64_t PlainInt(const Size& size, std::string_view name) {
  if (!size.constant()) Fail("\"%s\" must be a known number, but is %s", name, ToString(size));
  return size.offset();
}

int NormalAxis(const Call& c, int64_t axis, std::string_view name) {
  const int rank = c.In(0).rank();
  if (axis < -rank || axis >= rank) {
    Fail("\"%s\" names axis %d, but %s has %d axes", name, axis, c.Describe(0), rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

template <typename Def>
std::string NamesOf(const std::vector<Def>& defs) {
  if (defs.empty()) return "none";
  return absl::StrJoin(defs, ", ", [](std::string* out, const Def& def) { *out += def.name; });
}

void CompleteInputs(Node& node) {
  const std::vector<OpDef::InputDef>& defs = node.op->inputs;
  const bool variadic = !defs.empty() && defs.back().arity >= OpDef::Arity::kOneOrMore;
  if (node.inputs.size() > defs.size() && !variadic) {
    Fail("%s is given %d inputs, but takes: %s", node.op->name, node.inputs.size(), NamesOf(defs));
  }
  const size_t least =
      defs.size() - (variadic && defs.back().arity == OpDef::Arity::kZeroOrMore ? 1 : 0);
  node.inputs.resize(std::max(node.inputs.size(), least));
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const OpDef::InputDef& def = GetInputDef(*node.op, i);
    if (!node.inputs[i] && def.arity != OpDef::Arity::kOptional) {
      Fail("%s needs its input \"%s\"", node.op->name, def.name);
    }
  }
  while (!node.inputs.empty() && !node.inputs.back()) node.inputs.pop_back();
}

void CompleteAttrs(Node& node) {
  constexpr std::array kKindNames = {"an integer", "a float", "a string", "a list", "a tensor"};
  const OpDef& op = *node.op;
  for (auto& [name, value] : node.attrs) {
    const AttrKind kind = GetAttrDef(op, name).kind;
    if (kind == AttrKind::kFloat && value.kind() == AttrKind::kSize) {
      value = static_cast<double>(PlainInt(std::get<Size>(value), name));
    }
    if (value.kind() != kind) {
      Fail("attribute \"%s\" of %s must be %s", name, op.name, kKindNames[static_cast<int>(kind)]);
    }
  }
  for (const OpDef::AttrDef& def : op.attrs) {
    if (node.attrs.contains(def.name)) continue;
    if (!def.default_value) Fail("%s needs its attribute \"%s\"", op.name, def.name);
    node.attrs.emplace(def.name, *def.default_value);
  }
}

}  // namespace

Expr Operand::Broadcast(const Index& index) const {
  Index own(index.end() - rank(), index.end());
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1) own[axis] = 0;
  }
  return (*this)(own);
}

Operand Call::In(int input) const {
  const TensorType& type = node_.inputs.at(input).type();
  return {type.dtype, type.shape, input, reader_};
}

const Size& Call::SizeOf(std::string_view name) const { return Get<Size>(node_, name); }
int64_t Call::Int(std::string_view name) const { return PlainInt(SizeOf(name), name); }

int64_t Call::IntFrom(std::string_view name, int64_t least, int64_t most) const {
  const int64_t value = Int(name);
  if (value < least || value > most) {
    Fail("\"%s\" is %d, but must be from %d to %d", name, value, least, most);
  }
  return value;
}

double Call::Float(std::string_view name) const { return Get<double>(node_, name); }

double Call::FloatFor(std::string_view name, DType dtype) const {
  const double value = Float(name);
  const double beyond = dtype == DType::kUInt64 ? 0x1p64 : dtype == DType::kInt64 ? 0x1p63 : 0;
  if (std::abs(value) >= 0x1p53 && std::abs(value) < beyond) {
    Fail("\"%s\" is about %g, but a float holds integers only up to 2^53; use a constant", name,
         value);
  }
  return value;
}

const std::string& Call::String(std::string_view name) const {
  return Get<std::string>(node_, name);
}

const std::string& Call::Choice(std::string_view name,
                                std::initializer_list<std::string_view> choices) const {
  const std::string& choice = String(name);
  if (std::ranges::count(choices, choice) == 0) {
    Fail("\"%s\" is \"%s\", but must be one of: %s", name, choice,
         absl::StrJoin(choices, ", ", absl::StreamFormatter()));
  }
  return choice;
}

DType Call::Type(std::string_view name) const {
  const std::optional<DType> dtype = ParseDType(String(name));
  if (!dtype) Fail("\"%s\" must be a type such as float32, but is \"%s\"", name, String(name));
  return *dtype;
}

const std::vector<Size>& Call::Sizes(std::string_view name) const {
  return Get<std::vector<Size>>(node_, name);
}

std::vector<Size> Call::Sizes(std::string_view name, int count, int64_t fill) const {
  std::vector<Size> sizes = Sizes(name);
  if (sizes.empty()) sizes.assign(count, fill);
  if (std::ssize(sizes) != count) {
    Fail("\"%s\" is %s, but %s needs %d values", name, ToString(sizes), Describe(0), count);
  }
  return sizes;
}

std::vector<int64_t> Call::Ints(std::string_view name) const {
  std::vector<int64_t> ints;
  for (const Size& size : Sizes(name)) ints.push_back(PlainInt(size, name));
  return ints;
}

int Call::Axis(std::string_view name) const { return NormalAxis(*this, Int(name), name); }

std::vector<int> Call::Axes(std::string_view name) const {
  std::vector<int> axes;
  for (const int64_t axis : Ints(name)) axes.push_back(NormalAxis(*this, axis, name));
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) {
    Fail("\"%s\" is %s, which names an axis twice", name, ToString(Sizes(name)));
  }
  return axes;
}

void Call::RequireRank(int input, int rank) const {
  if (In(input).rank() == rank) return;
  Fail("%s must have %d %s", Describe(input), rank, rank == 1 ? "axis" : "axes");
}

void Call::RequireLeastRank(int input, int least) const {
  if (In(input).rank() >= least) return;
  Fail("%s needs at least %d %s", Describe(input), least, least == 1 ? "axis" : "axes");
}

std::string Call::Describe(int input) const {
  return absl::StrFormat("\"%s\" %s", GetInputDef(*node_.op, input).name,
                         ToString(node_.inputs[input].type()));
}

void Call::Require(const Size& a, Check::Relation relation, const Size& b,
                   std::string reason) const {
  node_.graph->Require({a, relation, b, std::move(reason)});
}

Op::Op(std::string name, std::string description) : def_{std::move(name), std::move(description)} {}

Op& Op::Input(std::string name) {
  def_.inputs.push_back({std::move(name), OpDef::Arity::kRequired});
  return *this;
}

Op& Op::OptionalInput(std::string name) {
  def_.inputs.push_back({std::move(name), OpDef::Arity::kOptional});
  return *this;
}

Op& Op::SideInput(std::string name) {
  def_.inputs.push_back({std::move(name), OpDef::Arity::kRequired, /*follows=*/false});
  return *this;
}

Op& Op::VariadicInput(std::string name, OpDef::Arity arity) {
  def_.inputs.push_back({std::move(name), arity});
  return *this;
}

Op& Op::Attr(std::string name, ferry::Attr default_value) {
  const AttrKind kind = default_value.kind();
  def_.attrs.push_back({std::move(name), kind, std::move(default_value)});
  return *this;
}

Op& Op::RequiredAttr(std::string name, AttrKind kind) {
  def_.attrs.push_back({std::move(name), kind, std::nullopt});
  return *this;
}

Op& Op::AttrsFirst(std::initializer_list<std::string_view> names) {
  std::ranges::stable_sort(def_.attrs, {}, [&](const OpDef::AttrDef& def) {
    return std::ranges::find(names, def.name);
  });
  return *this;
}

Op& Op::Regions(int count) {
  def_.regions = count;
  return *this;
}

Op& Op::Pattern(Fusion pattern) {
  def_.pattern = pattern;
  if (pattern <= Fusion::kBroadcast)
    Layout([](const Call&, const Permutation&) { return Attrs(); });
  return *this;
}

Op& Op::Internal() {
  def_.internal = true;
  return *this;
}

Op& Op::RunBy(OpDef::Runner runner) {
  def_.runner = runner;
  return *this;
}

Op& Op::Checks() {
  def_.checks = true;
  return *this;
}

Op& Op::InPlace(int input) {
  def_.in_place = input;
  return *this;
}

Op& Op::Costly() {
  def_.costly = true;
  return *this;
}

Op& Op::Type(std::function<TensorType(const Call&)> relation) {
  return Types(
      [relation = std::move(relation)](const Call& c) { return std::vector{relation(c)}; });
}

Op& Op::Types(std::function<std::vector<TensorType>(const Call&)> relation) {
  def_.type = std::move(relation);
  return *this;
}

Op& Op::Compute(std::function<Expr(const Call&, const Index&)> compute) {
  def_.compute = std::move(compute);
  return *this;
}

Op& Op::Updates(std::function<Update(const Call&)> update) {
  def_.update = std::move(update);
  return *this;
}

Op& Op::Expand(std::function<Value(const Call&)> expansion) {
  def_.expand = [expansion = std::move(expansion)](const Call& c) { return Values{expansion(c)}; };
  return *this;
}

Op& Op::ExpandAll(std::vector<std::string> results, std::function<Values(const Call&)> expansion) {
  def_.results = std::move(results);
  def_.expand = std::move(expansion);
  return *this;
}

Op& Op::Legalize(std::function<bool(const Call&)> needed,
                 std::function<Value(const Call&)> expansion) {
  def_.expands_if = std::move(needed);
  return Expand(std::move(expansion));
}

Op& Op::Layout(OpDef::LayoutRule rule) {
  def_.layout = std::move(rule);
  return *this;
}

Op& Op::Gradient(std::function<Values(const Call&, Value)> rule) {
  def_.gradient = std::move(rule);
  return *this;
}

Op& Op::Flat() {
  def_.flat = true;
  return *this;
}

std::vector<int64_t> RoutineParameters(const Node& node) {
  std::vector<int64_t> parameters;
  for (const OpDef::AttrDef& attr : node.op->attrs) {
    if (attr.name != "count") parameters.push_back(Call(node).Int(attr.name));
  }
  return parameters;
}

const OpDef::InputDef& GetInputDef(const OpDef& op, size_t position) {
  return op.inputs[std::min(position, op.inputs.size() - 1)];
}

const OpDef::AttrDef& GetAttrDef(const OpDef& op, std::string_view name) {
  const auto def = std::ranges::find(op.attrs, name, &OpDef::AttrDef::name);
  if (def == op.attrs.end()) {
    Fail("%s has no attribute \"%s\"; it takes: %s", op.name, name, NamesOf(op.attrs));
  }
  return *def;
}

void CompleteArguments(Node& node) {
  if (std::ssize(node.regions) != node.op->regions) {
    Fail("%s is given %d regions, but takes %d", node.op->name, node.regions.size(),
         node.op->regions);
  }
  CompleteInputs(node);
  CompleteAttrs(node);
}

}  // namespace ferry
