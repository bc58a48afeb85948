#include "compiler/onnx/node_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "compiler/onnx/expand.h"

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

[[noreturn]] void RefuseUnknown(NodeReader& n, std::string_view name) {
  if (n.Named(name) && !n.known().NeedsNoData(n.Named(name))) {
    Unsupported(
        "\"%s\" must be known when compiling, but is computed from data; make it a constant", name);
  }
  Unsupported(
      "\"%s\" must be known when compiling, but is computed from sizes that are not; fix them with "
      "--dim NAME=N",
      name);
}

}  // namespace

NodeReader::NodeReader(const ModelNode& node, const Operator& op, Values inputs,
                       GraphImporter& importer)
    : node_(node), op_(op), inputs_(std::move(inputs)), importer_(importer) {
  for (size_t i = 0; i < std::max(inputs_.size(), op.inputs.size()); ++i) {
    const Parameter& parameter = *op.InputAt(i);
    if (!In(i) && !parameter.optional) Fail("its input \"%s\" is missing", parameter.name);
  }
}

std::string NodeReader::Describe(size_t position) const {
  return absl::StrFormat("\"%s\" %s", node_.inputs[position], ToString(In(position).type()));
}

bool NodeReader::IsNarrow(size_t position) const {
  return importer_.NarrowInitializer(node_.inputs[position]) != nullptr;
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

Value NodeReader::Named(std::string_view name) const {
  const auto found = std::ranges::find(op_.inputs, name, &Parameter::name);
  return found == op_.inputs.end() ? Value() : In(found - op_.inputs.begin());
}

bool NodeReader::Has(std::string_view name) const {
  return Named(name) || node_.attributes.contains(name);
}

int64_t NodeReader::Int(std::string_view name, std::optional<int64_t> otherwise) {
  if (otherwise && !Has(name)) return *otherwise;
  if (!Named(name)) return Get<int64_t>(name, "an integer");
  RequireOneElement(name, Named(name));
  return Ints(name).front();
}

double NodeReader::Float(std::string_view name, std::optional<double> otherwise) {
  if (otherwise && !Has(name)) return *otherwise;
  const Value input = Named(name);
  if (!input) return Get<double>(name, "a float");
  RequireOneElement(name, input);
  const std::optional<Tensor> tensor = known().Constant(input);
  if (!tensor) RefuseUnknown(*this, name);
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
  if (otherwise && Int(name, 0) == 0) return *otherwise;
  if (Int(name) == 0) Fail("attribute \"%s\" names no element type", name);
  return ToDType(Int(name)).value();  // RequireSupported() has refused the others.
}

Tensor NodeReader::TensorOf(std::string_view name) {
  return Get<StoredTensor>(name, "a tensor").Load(importer_.external());
}

Size NodeReader::SizeOf(std::string_view name) {
  const Value input = Named(name);
  if (!input) return Get<int64_t>(name, "an integer");
  RequireOneElement(name, input);
  return Sizes(name).front();
}

std::vector<std::optional<Size>> NodeReader::KnownSizes(std::string_view name) {
  const Value input = Named(name);
  if (!input) {
    const auto& numbers = Get<std::vector<int64_t>>(name, "a list of integers");
    return {numbers.begin(), numbers.end()};
  }
  if (IsFloat(input.dtype()) || input.rank() > 1 ||
      Product(input.shape()).constant() > kMaxListLength) {
    Fail("\"%s\" must be a short list of integers, but is %s", name, ToString(input.type()));
  }
  if (const auto elements = known().Elements(input)) return {elements->begin(), elements->end()};
  const std::optional<int64_t> count = Product(input.shape()).constant();
  if (!count)
    Unsupported("the length of \"%s\" must be known when compiling; fix it with --dim NAME=N",
                name);
  std::vector<std::optional<Size>> sizes;
  for (int64_t i = 0; i < *count; ++i) sizes.push_back(scope().KnownSize(input, i));
  return sizes;
}

Value NodeReader::Integer(std::string_view name, int64_t index) {
  if (Named(name)) return Int64(Pick(Named(name), index));
  return SizeValue(graph(), Ints(name).at(index));
}

std::vector<Size> NodeReader::Sizes(std::string_view name) {
  std::vector<Size> sizes;
  for (const std::optional<Size>& size : KnownSizes(name)) {
    sizes.push_back(size ? *size : scope().SizeFrom(Named(name), std::ssize(sizes)));
  }
  return sizes;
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
  if (!ints) RefuseUnknown(*this, name);
  return *std::move(ints);
}

std::vector<double> NodeReader::Floats(std::string_view name) {
  return Get<std::vector<double>>(name, "a list of floats");
}

std::vector<std::string> NodeReader::Strings(std::string_view name) {
  return Get<std::vector<std::string>>(name, "a list of strings");
}

const ModelGraph& NodeReader::SubgraphOf(std::string_view name) {
  return *Get<Subgraph>(name, "a graph");
}

Values NodeReader::Import(std::string_view name, Scope& into, const Values& inputs) {
  return importer_.ImportSubgraph(SubgraphOf(name), into, inputs);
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
  const Value input = Named(name);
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

void NodeReader::RequireRank(size_t position, int least, int most) const {
  if (least == most && In(position).rank() != least)
    Fail("%s must have %d axes", Describe(position), least);
  if (In(position).rank() > most) Fail("%s may have at most %d axes", Describe(position), most);
  if (In(position).rank() < least) Fail("%s needs at least %d axes", Describe(position), least);
}

void NodeReader::RequireFloats(size_t position) const {
  if (!IsFloat(In(position).dtype())) Fail("%s must hold floats", Describe(position));
}

void NodeReader::RequireShape(size_t position, const Shape& shape) const {
  if (!In(position)) return;
  const std::string problem = Describe(position) + " must have the shape " + ToString(shape);
  if (In(position).shape().size() != shape.size()) Fail("%s", problem);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    RequireEqual(In(position).shape()[axis], shape[axis], "%s", problem);
}

void NodeReader::RequireFitsWithin(size_t position, const Shape& shape) const {
  const Shape& own = In(position).shape();
  const std::string problem = Describe(position) + " does not broadcast to " + ToString(shape);
  if (own.size() > shape.size()) Fail("%s", problem);
  for (ptrdiff_t back = 1; back <= std::ssize(own); ++back) {
    if (own.end()[-back] != 1) RequireEqual(own.end()[-back], shape.end()[-back], "%s", problem);
  }
}

ImportFunction Formula(std::function<Value(NodeReader&, Value x)> function) {
  return [function = std::move(function)](NodeReader& n) {
    n.RequireFloats(0);
    return Cast(function(n, Widen(n.In(0))), n.In(0).dtype());
  };
}

}  // namespace ferry::onnx_import
