#include "compiler/onnx/node_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "compiler/graph/builder.h"

namespace ferry::onnx_import {
namespace {

// Far above any real list of sizes; it is tested before the list is computed.
constexpr int64_t kMaxListLength = 1 << 16;

int NormalAxis(std::string_view name, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    Fail("\"%s\" names axis %d, but there are %d axes", name, axis, rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

void RequireOneElement(std::string_view name, Value value) {
  if (Product(value.shape()) != 1) {
    Fail("\"%s\" must be one value, but is %s", name, ToString(value.type()));
  }
}

[[noreturn]] void RefuseUnknown(std::string_view name) {
  Unsupported(
      "\"%s\" must be known when compiling, but is computed from sizes that are not; fix them with "
      "--dim NAME=N",
      name);
}

}  // namespace

NodeReader::NodeReader(const ModelNode& node, const Operator& op, Values inputs,
                       ImportContext context)
    : node_(node), op_(op), inputs_(std::move(inputs)), context_(context) {
  for (size_t i = 0; i < std::max(inputs_.size(), op.inputs.size()); ++i) {
    const Parameter& parameter = *op.InputAt(i);
    if (!In(i) && !parameter.optional) Fail("its input \"%s\" is missing", parameter.name);
  }
}

std::string NodeReader::Describe(size_t position) const {
  return absl::StrFormat("\"%s\" %s", node_.inputs[position], ToString(In(position).type()));
}

const Attribute* NodeReader::Find(std::string_view name) {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) return nullptr;
  read_.insert(found->first);
  return &found->second;
}

template <typename T>
const T& NodeReader::Get(std::string_view name, std::string_view kind) {
  const Attribute* attribute = Find(name);
  if (attribute == nullptr) Fail("its attribute \"%s\" is missing", name);
  if (!std::holds_alternative<T>(*attribute)) Fail("attribute \"%s\" must be %s", name, kind);
  return std::get<T>(*attribute);
}

Value NodeReader::NamedInput(std::string_view name) const {
  const auto found = std::ranges::find(op_.inputs, name, &Parameter::name);
  return found == op_.inputs.end() ? Value() : In(found - op_.inputs.begin());
}

bool NodeReader::Has(std::string_view name) const {
  return NamedInput(name) || node_.attributes.contains(name);
}

int64_t NodeReader::Int(std::string_view name, std::optional<int64_t> otherwise) {
  if (otherwise && !Has(name)) return *otherwise;
  const Size size = SizeOf(name);
  if (!size.constant()) RefuseUnknown(name);
  return size.offset();
}

double NodeReader::Float(std::string_view name, std::optional<double> otherwise) {
  if (otherwise && !Has(name)) return *otherwise;
  const Value input = NamedInput(name);
  if (!input) return Get<double>(name, "a float");
  RequireOneElement(name, input);
  const std::optional<Tensor> tensor = known().Constant(input);
  if (!tensor) RefuseUnknown(name);
  return tensor->DoubleAt(0);
}

double NodeReader::Number(std::string_view name) {
  const auto* integer = std::get_if<int64_t>(Find(name));
  return integer != nullptr ? static_cast<double>(*integer) : Float(name);
}

const std::string& NodeReader::String(std::string_view name) {
  return Get<std::string>(name, "a string");
}

std::string NodeReader::Choice(std::string_view name,
                               std::initializer_list<std::string_view> choices) {
  if (!Has(name)) return std::string(*choices.begin());
  const std::string& choice = String(name);
  if (std::ranges::count(choices, choice) == 0) {
    Fail("attribute \"%s\" is \"%s\", but must be one of: %s", name, choice,
         absl::StrJoin(choices, ", ", absl::StreamFormatter()));
  }
  return choice;
}

DType NodeReader::Type(std::string_view name, std::optional<DType> otherwise) {
  if (otherwise && !Has(name)) return *otherwise;
  return ToDType(Int(name)).value();  // RequireSupported() has refused the others.
}

Tensor NodeReader::TensorOf(std::string_view name) {
  return Get<StoredTensor>(name, "a tensor").Load(context_.external);
}

Size NodeReader::SizeOf(std::string_view name) {
  const Value input = NamedInput(name);
  if (!input) return Get<int64_t>(name, "an integer");
  RequireOneElement(name, input);
  return Sizes(name).front();
}

std::vector<Size> NodeReader::Sizes(std::string_view name) {
  const Value input = NamedInput(name);
  if (!input) return ToShape(Get<std::vector<int64_t>>(name, "a list of integers"));
  if (IsFloat(input.dtype()) || input.rank() > 1 ||
      Product(input.shape()).constant() > kMaxListLength) {
    Fail("\"%s\" must be a short list of integers, but is %s", name, ToString(input.type()));
  }
  std::optional<std::vector<Size>> elements = known().Elements(input);
  if (!elements) RefuseUnknown(name);
  return *std::move(elements);
}

std::vector<Size> NodeReader::Sizes(std::string_view name, int count, int64_t fill) {
  std::vector<Size> sizes = Has(name) ? Sizes(name) : std::vector<Size>(count, fill);
  if (std::ssize(sizes) != count) {
    Fail("\"%s\" is %s, but must have %d values", name, ToString(sizes), count);
  }
  return sizes;
}

std::vector<int64_t> NodeReader::Ints(std::string_view name) {
  std::optional<std::vector<int64_t>> ints = ConstantDims(Sizes(name));
  if (!ints) RefuseUnknown(name);
  return *std::move(ints);
}

std::vector<double> NodeReader::Floats(std::string_view name) {
  return Get<std::vector<double>>(name, "a list of floats");
}

int NodeReader::Axis(std::string_view name, int rank, std::optional<int64_t> otherwise) {
  return NormalAxis(name, Int(name, otherwise), rank);
}

std::vector<int> NodeReader::Axes(std::string_view name, int rank) {
  std::vector<int> axes;
  std::set<int> seen;
  for (const int64_t axis : Ints(name)) {
    axes.push_back(NormalAxis(name, axis, rank));
    if (!seen.insert(axes.back()).second) Fail("\"%s\" names axis %d twice", name, axes.back());
  }
  return axes;
}

Value NodeReader::Scalar(std::string_view name, Value like) {
  const Value input = NamedInput(name);
  if (!input) return Has(name) ? ScalarLike(like, Float(name)) : Value();
  RequireOneElement(name, input);
  if (input.dtype() != like.dtype()) {
    Fail("\"%s\" must be %s, but is %s", name, Name(like.dtype()), Name(input.dtype()));
  }
  return Reshape(input, {});
}

void NodeReader::RequireAllRead() const {
  for (const auto& [name, value] : node_.attributes) {
    if (!read_.contains(name)) Unsupported("attribute \"%s\" is not supported here", name);
  }
}

void NodeReader::RequireRank(size_t position, int least) const {
  if (In(position).rank() < least) Fail("%s needs at least %d axes", Describe(position), least);
}

void NodeReader::RequireFitsWithin(size_t position, const Shape& shape) const {
  const Shape& own = In(position).shape();
  const std::string problem = Describe(position) + " does not broadcast to " + ToString(shape);
  if (own.size() > shape.size()) Fail("%s", problem);
  for (ptrdiff_t back = 1; back <= std::ssize(own); ++back) {
    if (own.end()[-back] != 1) RequireEqual(own.end()[-back], shape.end()[-back], "%s", problem);
  }
}

}  // namespace ferry::onnx_import
