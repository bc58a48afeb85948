#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "compiler/graph/text.h"
#include "compiler/graph/text_scanner.h"
#include "compiler/graph/verifier.h"
#include "compiler/ops/registry.h"

namespace ferry {
namespace {

constexpr int kMaxRegionDepth = 32;

[[noreturn]] void NotA(DType dtype, std::string_view text) {
  Fail("'%s' is not a value of type %s", text.substr(0, 40), Name(dtype));
}

template <typename Number>
Number ParseNumber(std::string_view text, DType dtype) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) NotA(dtype, text);
  return value;
}

// Sets the one element of `scalar`.
void ParseElement(std::string_view text, Tensor& scalar) {
  const DType dtype = scalar.dtype();
  if (dtype == DType::kBool) {
    if (text != "true" && text != "false") NotA(dtype, text);
    scalar.SetInt(0, text == "true" ? 1 : 0);
  } else if (dtype == DType::kUInt64) {
    scalar.AsMutable<uint64_t>()[0] = ParseNumber<uint64_t>(text, dtype);
  } else if (IsInteger(dtype)) {
    const auto value = ParseNumber<int64_t>(text, dtype);
    scalar.SetInt(0, value);
    if (scalar.IntAt(0) != value) NotA(dtype, text);
  } else {
    const double value = dtype == DType::kFloat32 ? ParseNumber<float>(text, dtype)
                                                  : ParseNumber<double>(text, dtype);
    scalar.SetDouble(0, value);
    if (std::isinf(scalar.DoubleAt(0)) != std::isinf(value)) NotA(dtype, text);
  }
}

class Parser {
 public:
  Parser(TextScanner& scanner, const ParseOptions& options) : in_(scanner), options_(options) {}

  Graph File();

 private:
  // A graph that is being read, and the names of its values.
  struct Scope {
    Graph graph;
    std::map<std::string, Value> values;
  };

  // `%name` or `%name: type`.
  struct Definition {
    size_t mark;
    std::string name;
    std::optional<TensorType> type;
  };

  // Items between commas, up to and including `closing`.
  template <typename Item>
  void List(std::string_view closing, Item item) {
    while (!in_.Take(closing)) {
      item();
      if (!in_.Take(",") && !in_.At(closing)) in_.Expected(absl::StrFormat("',' or '%s'", closing));
    }
  }

  void Version();
  Graph Region(int depth);
  void Inputs(Scope& scope, int depth);
  void Requirement(Graph& graph);
  void Statement(Scope& scope, int depth);
  void Arguments(const Scope& scope, const OpDef& op, Values& inputs, Attrs& attrs);
  Definition ReadDefinition();
  void Define(Scope& scope, const Definition& definition, Value value);
  Value ReadValue(const Scope& scope);
  Attr ReadAttr(AttrKind kind);
  Tensor ReadTensor();
  Tensor ReadContents(const TensorType& type, size_t mark);
  TensorType ReadType();
  Shape ReadSizes();
  Size ReadSize();

  TextScanner& in_;
  const ParseOptions& options_;
  int64_t statements_ = 0;
  std::optional<std::set<std::string>> symbols_;  // Known once the graph's inputs are read.
};

Graph Parser::File() {
  Version();
  Graph graph = Region(0);
  if (!in_.AtEnd()) in_.Expected("nothing after the graph");
  return graph;
}

void Parser::Version() {
  if (!in_.Take("ferry")) in_.Expected(absl::StrFormat("the line 'ferry %d'", kGraphTextVersion));
  const auto version = ParseNumber<int64_t>(in_.ReadWord("a version number"), DType::kInt64);
  if (version < 1) Fail("there is no version %d of the text form", version);
  if (version > kGraphTextVersion) {
    Unsupported(
        "this graph is in version %d of the text form, but this TensorFerry reads up to version "
        "%d; upgrade TensorFerry",
        version, kGraphTextVersion);
  }
}

Graph Parser::Region(int depth) {
  in_.Expect("graph");
  if (depth > kMaxRegionDepth) Fail("regions nest more than %d deep", kMaxRegionDepth);
  Scope scope;
  Inputs(scope, depth);
  in_.Expect("{");
  while (!in_.Take("return")) {
    if (in_.At("%")) {
      Statement(scope, depth);
    } else if (in_.At("require")) {
      Requirement(scope.graph);
    } else {
      in_.Expected("a node such as '%y = relu(%x)', 'require' or 'return'");
    }
  }
  List("}", [&] {
    std::string name = in_.ReadName("an output's name, as in 'return y = %1'");
    in_.Expect("=");
    scope.graph.AddOutput(std::move(name), ReadValue(scope));
  });
  if (depth == 0 && options_.on_value) {
    for (const auto& [name, value] : scope.values) options_.on_value(name, value);
  }
  return std::move(scope.graph);
}

void Parser::Inputs(Scope& scope, int depth) {
  std::vector<Definition> inputs;
  in_.Expect("(");
  List(")", [&] {
    const Definition& input = inputs.emplace_back(ReadDefinition());
    if (!input.type) in_.Expected("':' and the input's type");
    const auto default_value =
        in_.Take("=") ? std::optional(ReadContents(*input.type, input.mark)) : std::nullopt;
    in_.Blame(input.mark);
    Define(scope, input, scope.graph.AddInput(input.name, *input.type, default_value));
  });
  if (depth > 0) return;
  symbols_ = DefinedSymbols(scope.graph);
  for (const Definition& input : inputs) {
    in_.Blame(input.mark);
    RequireDefined(input.type->shape, *symbols_);
  }
}

void Parser::Requirement(Graph& graph) {
  const size_t mark = in_.Mark();
  in_.Expect("require");
  Check check{.left = ReadSize(), .relation = Check::Relation::kEqual};
  if (in_.Take("<=")) {
    check.relation = Check::Relation::kAtMost;
  } else if (!in_.Take("==")) {
    in_.Expected("'==' or '<='");
  }
  check.right = ReadSize();
  check.reason = in_.ReadString("a reason in double quotes");
  in_.Blame(mark);
  graph.Require(std::move(check));
}

void Parser::Statement(Scope& scope, int depth) {
  if (++statements_ > kMaxModelNodes)
    Fail("the graph is over the limit of %d nodes; split it, or use a loop", kMaxModelNodes);
  std::vector<Definition> results;
  List("=", [&] { results.push_back(ReadDefinition()); });
  const size_t mark = in_.Mark();
  const OpDef& op = GetOp(in_.ReadWord("an operator"));
  Values inputs;
  Attrs attrs;
  Arguments(scope, op, inputs, attrs);
  std::vector<std::string> origins;
  if (in_.Take("from")) {
    in_.Expect("(");
    List(")", [&] { origins.push_back(in_.ReadString("a node's name in double quotes")); });
  }
  if (options_.keeps_names && !results.empty() &&
      !std::ranges::all_of(results[0].name, absl::ascii_isdigit)) {
    if (op.name == "constant") attrs.emplace("name", results[0].name);
    if (origins.empty()) origins = {results[0].name};
  }
  std::vector<Graph> regions;
  while (in_.At("graph")) regions.push_back(Region(depth + 1));

  in_.Blame(mark);
  scope.graph.set_origins(std::move(origins));
  const Node& node = scope.graph.AddNode(op, inputs, std::move(attrs), std::move(regions));
  scope.graph.set_origins({});
  if (results.size() != node.types.size()) {
    Fail("%d results are named, but %s has %d", results.size(), op.name, node.types.size());
  }
  for (int i = 0; i < std::ssize(results); ++i) Define(scope, results[i], node.result(i));
}

void Parser::Arguments(const Scope& scope, const OpDef& op, Values& inputs, Attrs& attrs) {
  in_.Expect("(");
  while (in_.At("%") || in_.At("_")) {
    inputs.push_back(in_.Take("_") ? Value() : ReadValue(scope));
    if (!in_.Take(",")) break;
  }
  if (!in_.Take(";") && !inputs.empty() && !in_.At(")")) {
    in_.Expected("another input, ';' and attributes, or ')'");
  }
  List(")", [&] {
    const std::string name(in_.ReadWord("an attribute's name"));
    if (attrs.contains(name)) Fail("attribute \"%s\" is given twice", name);
    const AttrKind kind = GetAttrDef(op, name).kind;
    in_.Expect("=");
    attrs.emplace(name, ReadAttr(kind));
  });
}

Parser::Definition Parser::ReadDefinition() {
  Definition definition{.mark = in_.Mark()};
  in_.Expect("%");
  definition.name = in_.ReadName("a value's name");
  if (in_.Take(":")) definition.type = ReadType();
  return definition;
}

void Parser::Define(Scope& scope, const Definition& definition, Value value) {
  in_.Blame(definition.mark);
  if (definition.type && *definition.type != value.type()) {
    Fail("%%%s is declared %s, but %s gives %s", definition.name, ToString(*definition.type),
         value.node().op->name, ToString(value.type()));
  }
  if (!scope.values.emplace(definition.name, value).second) {
    Fail("%%%s is defined twice", definition.name);
  }
}

Value Parser::ReadValue(const Scope& scope) {
  const size_t mark = in_.Mark();
  in_.Expect("%");
  const std::string name = in_.ReadName("a value's name");
  const auto found = scope.values.find(name);
  in_.Blame(mark);
  if (found == scope.values.end()) Fail("%%%s is not defined earlier in this graph", name);
  return found->second;
}

Attr Parser::ReadAttr(AttrKind kind) {
  switch (kind) {
    case AttrKind::kSize:
      if (in_.Take("true")) return 1;
      return in_.Take("false") ? 0 : ReadSize();
    case AttrKind::kFloat: return ParseNumber<double>(in_.ReadNumber(), DType::kFloat64);
    case AttrKind::kString: return in_.ReadName("a word or a string");
    case AttrKind::kSizes: return ReadSizes();
    default: return ReadTensor();
  }
}

Tensor Parser::ReadTensor() {
  const size_t mark = in_.Mark();
  return ReadContents(ReadType(), mark);
}

// The contents are read first, so a shape that is declared huge takes no memory.
Tensor Parser::ReadContents(const TensorType& type, size_t mark) {
  std::string bytes;
  if (in_.Take("base64")) {
    if (!absl::Base64Unescape(in_.ReadString("base64 in double quotes"), &bytes)) {
      Fail("this string is not base64");
    }
  } else {
    in_.Expect("{");
    if (in_.At("...")) Fail("this constant's contents were left out when the graph was printed");
    Tensor scalar(type.dtype, {});
    List("}", [&] {
      ParseElement(in_.ReadNumber(), scalar);
      bytes += scalar.bytes().view();
    });
  }
  in_.Blame(mark);
  const std::optional<Dims> dims = ConstantDims(type.shape);
  if (!dims) Fail("the shape of a constant must be numbers, but is %s", ToString(type.shape));
  const int64_t width = ByteWidth(type.dtype);
  if (const int64_t needed = ByteCount(type.dtype, *dims);
      std::ssize(bytes) / width != needed / width) {
    Fail("%s holds %d values, but %d are given", ToString(type), needed / width,
         bytes.size() / width);
  }
  return {type.dtype, *dims, Bytes::CopyOf(bytes)};
}

TensorType Parser::ReadType() {
  const std::string_view name = in_.ReadWord("a type such as float32[n,3]");
  const std::optional<DType> dtype = ParseDType(name);
  if (!dtype) Fail("there is no type '%s'; write one such as float32, int64 or bool", name);
  return {*dtype, ReadSizes()};
}

Shape Parser::ReadSizes() {
  Shape sizes;
  in_.Expect("[");
  List("]", [&] { sizes.push_back(ReadSize()); });
  return sizes;
}

Size Parser::ReadSize() {
  Size size = in_.ReadSize();
  if (symbols_ && !DependsOnData(size)) RequireDefined({size}, *symbols_);
  return size;
}

}  // namespace

bool LooksLikeGraphText(std::string_view contents) {
  TextScanner scanner(contents);
  return scanner.At("ferry") || (scanner.Take("graph") && scanner.At("("));
}

Graph ParseGraph(std::string_view text, const ParseOptions& options) {
  TextScanner scanner(text);
  try {
    return Parser(scanner, options).File();
  } catch (const Error& error) {
    throw Error(error.code(), scanner.Where() + ": " + error.what());
  }
}

}  // namespace ferry
