// Graphs as ferry._native offers them. Python's lock guards each one.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "client/json.h"
#include "client/model.h"
#include "client/python/convert.h"
#include "common/file.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/gradient.h"
#include "compiler/graph/include.h"
#include "compiler/graph/text.h"
#include "compiler/graph/verifier.h"
#include "compiler/import.h"
#include "compiler/ops/registry.h"

namespace ferry::python {
namespace {

struct GraphHandle {
  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
};

// It keeps its graph alive.
struct ValueHandle {
  GraphHandle owner;
  Value value;
};

// An int, or a string: a size expression, or else any name of a symbol.
Size ToSize(nb::handle size) {
  if (!nb::isinstance<nb::str>(size)) return nb::cast<int64_t>(size);
  const std::string text = FromText(size);
  return Catch([&] { return ParseSize(text); }).value_or(Size::Symbol(text));
}

Shape ToSizes(nb::handle sizes) {
  Shape shape;
  for (const nb::handle size : sizes) shape.push_back(ToSize(size));
  return shape;
}

Attr ToAttr(AttrKind kind, nb::handle value) {
  switch (kind) {
    case AttrKind::kSize: return ToSize(value);
    case AttrKind::kFloat: return nb::cast<double>(value);
    case AttrKind::kSizes: return ToSizes(value);
    default: return FromText(value);
  }
}

Tensor CopyOf(const InputArray& array) { return Borrow(array, "the array").Copy(); }

nb::dict ToDict(const GraphHandle& self, const std::vector<Graph::Port>& ports) {
  nb::dict values;
  for (const auto& [name, value] : ports) values[ToText(name)] = ValueHandle{self, value};
  return values;
}

ValueHandle AddInput(const GraphHandle& self, nb::handle name, nb::handle shape,
                     const std::string& dtype, const std::optional<InputArray>& default_value) {
  if (!ParseDType(dtype))
    Fail("there is no type \"%s\"; give one such as float32, int64 or bool", dtype);
  return {self, self.graph->AddInput(
                    FromText(name), {*ParseDType(dtype), ToSizes(shape)},
                    default_value ? std::optional(CopyOf(*default_value)) : std::nullopt)};
}

void AddOutput(const GraphHandle& self, nb::handle text, const ValueHandle& value) {
  const std::string name = FromText(text);
  if (std::ranges::count(self.graph->outputs(), name, &Graph::Port::name) != 0)
    Fail("two outputs are named \"%s\"", name);
  self.graph->AddOutput(name, Adopt(*self.graph, value.value));
}

// With no name, the node is named by its operator and its place.
std::vector<ValueHandle> AddNode(const GraphHandle& self, const std::string& op_name,
                                 const std::vector<std::optional<ValueHandle>>& operands,
                                 const nb::dict& arguments, nb::handle name) {
  Graph& graph = *self.graph;
  const OpDef& op = GetOp(op_name);
  Values inputs;
  for (const auto& operand : operands)
    inputs.push_back(operand ? Adopt(graph, operand->value) : Value());
  Attrs attrs;
  for (const auto [key, value] : arguments) {
    attrs[FromText(key)] = ToAttr(GetAttrDef(op, FromText(key)).kind, value);
  }
  graph.set_origins(
      {name.is_none() ? absl::StrFormat("%s#%d", op.name, graph.nodes().size()) : FromText(name)});
  const absl::StatusOr<Values> results =
      Catch([&] { return graph.AddNode(op, inputs, attrs).results(); });
  graph.set_origins({});
  if (!results.ok())
    throw Error(results.status().code(),
                absl::StrFormat("%s: %s", op.name, results.status().message()));
  std::vector<ValueHandle> handles;
  for (const Value& result : *results) handles.push_back({self, result});
  return handles;
}

nb::dict IncludeGraph(const GraphHandle& self, const GraphHandle& part, const nb::dict& fed) {
  std::map<std::string, Value> inputs;
  for (const auto [name, value] : fed) inputs[FromText(name)] = nb::cast<ValueHandle>(value).value;
  return ToDict(self, Include(*self.graph, part.graph->Clone(), inputs));
}

// What a model of the graph holds.
Graph Finished(const GraphHandle& self) {
  if (self.graph->outputs().empty()) Fail("the graph has no outputs; give it one with output()");
  Graph graph = self.graph->Clone();
  graph.RemoveDeadNodes();
  Verify(graph);
  return graph;
}

GraphHandle Load(const Model& model, const nb::dict& dims) {
  const auto* source = std::get_if<ModelSource>(&model.contents);
  if (source == nullptr) Fail("a compiled module holds no graph; give the model that it came from");
  const CompileOptions options{.dims = ToDims(dims)};
  return {std::make_shared<Graph>(
      Unlocked([&] { return Catch([&] { return Import(*source, options); }); }))};
}

GraphHandle Gradient(const GraphHandle& self, const nb::list& wrt) {
  return {std::make_shared<Graph>(Differentiate(Finished(self), FromTexts(wrt)))};
}

GraphHandle LiftWeights(const GraphHandle& self, const nb::list& names) {
  return {std::make_shared<Graph>(WithWeightsAsInputs(*self.graph, FromTexts(names)))};
}

void Save(const GraphHandle& self, const std::filesystem::path& path) {
  const std::string text = ToString(Finished(self));
  OrThrow(WriteFile(path, text));
}

}  // namespace

void DefineGraphs(nb::module_& native) {
  using namespace nb::literals;  // NOLINT(google-build-using-namespace)
  native.def("ops_json", [] { return OpsJson(PublicOps()); });

  nb::class_<ValueHandle>(native, "Value")
      .def("shape", [](const ValueHandle& self) { return ToList(self.value.shape()); })
      .def("dtype", [](const ValueHandle& self) { return Name(self.value.dtype()); });

  nb::class_<GraphHandle>(native, "Graph")
      .def(nb::init<>())
      .def_static("load", Load)
      .def("input", AddInput, "name"_a, "shape"_a, "dtype"_a, "default"_a.none())
      .def("constant",
           [](const GraphHandle& self, const InputArray& array, nb::handle name) {
             return ValueHandle{self, self.graph->AddConstant(CopyOf(array), FromText(name))};
           })
      .def("output", AddOutput)
      .def("apply", AddNode, "op"_a, "inputs"_a, "attrs"_a, "name"_a.none())
      .def("include", IncludeGraph)
      .def("inputs", [](const GraphHandle& self) { return ToDict(self, self.graph->inputs()); })
      .def("outputs", [](const GraphHandle& self) { return ToDict(self, self.graph->outputs()); })
      .def("gradient", Gradient)
      .def("with_weights_as_inputs", LiftWeights)
      .def("text",
           [](const GraphHandle& self, int64_t longest) {
             return ToText(ToString(*self.graph, {.max_constant_elements = longest}));
           })
      .def("save", Save)
      .def("model", [](const GraphHandle& self) {
        const Graph graph = Finished(self);
        return Unlocked([&] { return ParseModel(ToString(graph)); });
      });
}

}  // namespace ferry::python
