#include "compiler/onnx/model.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "common/arrays/wire.h"
#include "common/status.h"
#include "compiler/graph/graph.h"
#include "onnx/onnx_pb.h"

namespace ferry::onnx_import {
namespace {

using onnx::AttributeProto;
using onnx::GraphProto;

// A kind of file that people mistake for a model.
struct Lookalike {
  size_t offset;
  std::string_view magic;
  std::string_view what, cure;
};

constexpr auto kLookalikes = std::to_array<Lookalike>({
    {0, "version https://git-lfs", "a Git LFS pointer", "fetch the real file with `git lfs pull`"},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint",
     "export a PyTorch model with torch.onnx.export"},
    {0, "\x80\x02", "a pickle, such as a PyTorch checkpoint",
     "export a PyTorch model with torch.onnx.export"},
    {8, "{\"", "a safetensors checkpoint, which holds only weights",
     "export its model with torch.onnx.export"},
    {0, "GGUF", "a GGUF file", "export the original model with torch.onnx.export"},
    {4, "TFL3", "a TFLite model", "convert it with tf2onnx"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", "convert it with tf2onnx"},
    {0, "<!DOCTYPE", "a web page", "download the file that it links to"},
});

// The tag of ModelProto.ir_version, which writers put first.
constexpr char kModelTag = '\x08';

constexpr size_t kMaxPortBytes = 1 << 20;

std::string DomainOf(const std::string& spelling) { return spelling == "ai.onnx" ? "" : spelling; }

StoredTensor NoteLocations(StoredTensor tensor, Model& model) {
  model.external_locations.insert(tensor.locations().begin(), tensor.locations().end());
  return tensor;
}

void ParseGraph(const Bytes& message, ModelGraph& graph, Model& model, int depth);

std::pair<std::string, Attribute> ParseAttribute(const Bytes& message, Model& model, int depth) {
  constexpr int kGraph = AttributeProto::kGFieldNumber;
  constexpr int kDense = AttributeProto::kTFieldNumber;
  constexpr int kSparse = AttributeProto::kSparseTensorFieldNumber;
  AttributeProto proto;
  const FieldViews tensors = ParseAllBut({kDense, kSparse, kGraph}, message, proto);
  Attribute value;
  if (!proto.ref_attr_name().empty()) {
    value = AttributeReference{proto.ref_attr_name()};
  } else if (tensors.contains(kGraph)) {
    ParseGraph(tensors.at(kGraph).back(), *value.emplace<Subgraph>(std::make_shared<ModelGraph>()),
               model, depth + 1);
  } else if (tensors.contains(kDense)) {
    value = NoteLocations(StoredTensor::Dense(tensors.at(kDense).back()), model);
  } else if (tensors.contains(kSparse)) {
    value = NoteLocations(StoredTensor::Sparse(tensors.at(kSparse).back()), model);
  } else if (proto.type() == AttributeProto::INT) {
    value = proto.i();
  } else if (proto.type() == AttributeProto::FLOAT) {
    value = static_cast<double>(proto.f());
  } else if (proto.type() == AttributeProto::STRING) {
    value = proto.s();
  } else if (proto.type() == AttributeProto::INTS) {
    value = std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
  } else if (proto.type() == AttributeProto::FLOATS) {
    value = std::vector<double>(proto.floats().begin(), proto.floats().end());
  } else if (proto.type() == AttributeProto::STRINGS) {
    value = std::vector<std::string>(proto.strings().begin(), proto.strings().end());
  }
  return {proto.name(), std::move(value)};
}

std::string TextOf(const FieldViews& views, int field) {
  return views.contains(field) ? std::string(views.at(field).back().view()) : "";
}

void AddNode(const Bytes& message, ModelGraph& graph, Model& model, int depth) {
  constexpr int kOverload = 8;  // Newer than the generated code.
  constexpr int kAttributes = onnx::NodeProto::kAttributeFieldNumber;
  onnx::NodeProto proto;
  FieldViews views = ParseAllBut({kAttributes, kOverload}, message, proto);
  ModelNode node{proto.name(),
                 proto.op_type(),
                 DomainOf(proto.domain()),
                 {proto.input().begin(), proto.input().end()},
                 {proto.output().begin(), proto.output().end()}};
  if (node.name.empty()) node.name = absl::StrFormat("%s#%d", node.op, graph.nodes.size());
  node.overload = TextOf(views, kOverload);
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  for (const Bytes& attribute : views[kAttributes]) {
    const auto [entry, added] = node.attributes.insert(ParseAttribute(attribute, model, depth));
    if (!added) Fail("%s has two attributes named \"%s\"", Describe(node), entry->first);
  }
  graph.nodes.push_back(std::move(node));
}

void AddNodes(const std::vector<Bytes>& messages, ModelGraph& graph, Model& model, int depth) {
  model.node_count += std::ssize(messages);
  if (model.node_count > kMaxModelNodes)
    Fail("it is over the limit of %d nodes; split it, or use a Loop", kMaxModelNodes);
  for (const Bytes& message : messages) AddNode(message, graph, model, depth);
}

ModelPort ParsePort(const Bytes& message) {
  // Its dimensions take far more memory than they do in the file.
  if (message.size() > kMaxPortBytes)
    Fail("an input or output is described in over %d bytes; shorten its description",
         kMaxPortBytes);
  onnx::ValueInfoProto proto;
  ParseAllBut({}, message, proto);
  const onnx::TypeProto::Tensor& type = proto.type().tensor_type();
  ModelPort port{proto.name(), proto.type().has_tensor_type() || proto.type().ByteSizeLong() == 0,
                 type.elem_type()};
  if (!type.has_shape()) return port;
  if (type.shape().dim_size() > kMaxRank)
    Fail("\"%s\" has %d axes, and the limit is %d", port.name, type.shape().dim_size(), kMaxRank);
  // What exporters write for a size that they do not know. Two of these need not be equal.
  constexpr auto kPlaceholders = std::to_array<std::string_view>({"", "?", "-1", "None"});
  port.shape.emplace();
  for (const onnx::TensorShapeProto::Dimension& dim : type.shape().dim()) {
    ModelPort::Dimension& size = port.shape->emplace_back();
    if (dim.has_dim_value() && dim.dim_value() >= 0) size = dim.dim_value();
    if (std::ranges::count(kPlaceholders, dim.dim_param()) == 0) size = dim.dim_param();
  }
  return port;
}

void ParseGraph(const Bytes& message, ModelGraph& graph, Model& model, int depth) {
  if (depth > kMaxNesting) Fail("its subgraphs are nested more than %d deep", kMaxNesting);
  constexpr int kNodes = GraphProto::kNodeFieldNumber;
  constexpr int kDense = GraphProto::kInitializerFieldNumber;
  constexpr int kSparse = GraphProto::kSparseInitializerFieldNumber;
  constexpr int kInputs = GraphProto::kInputFieldNumber;
  constexpr int kOutputs = GraphProto::kOutputFieldNumber;
  constexpr int kUnread = GraphProto::kValueInfoFieldNumber;
  GraphProto proto;
  FieldViews views =
      ParseAllBut({kNodes, kDense, kSparse, kInputs, kOutputs, kUnread}, message, proto);
  const auto add_initializer = [&](const StoredTensor& tensor) {
    if (!graph.initializers.emplace(tensor.name(), NoteLocations(tensor, model)).second) {
      Fail("two initializers are named \"%s\"", tensor.name());
    }
  };
  for (const Bytes& tensor : views[kDense]) add_initializer(StoredTensor::Dense(tensor));
  for (const Bytes& tensor : views[kSparse]) add_initializer(StoredTensor::Sparse(tensor));
  AddNodes(views[kNodes], graph, model, depth);
  for (const Bytes& input : views[kInputs]) {
    ModelPort port = ParsePort(input);
    if (!graph.initializers.contains(port.name)) graph.inputs.push_back(std::move(port));
  }
  for (const Bytes& output : views[kOutputs]) graph.outputs.push_back(ParsePort(output));
}

void AddFunction(const Bytes& message, Model& model) {
  constexpr int kNodes = onnx::FunctionProto::kNodeFieldNumber;
  // Newer than the generated code.
  constexpr int kDefaults = 11;
  constexpr int kOverload = 13;
  onnx::FunctionProto proto;
  FieldViews views = ParseAllBut({kNodes, kDefaults, kOverload}, message, proto);
  const auto [entry, added] = model.functions.try_emplace(
      {DomainOf(proto.domain()), proto.name(), TextOf(views, kOverload)});
  if (!added) Fail("two functions are named \"%s\"", proto.name());
  ModelFunction& function = entry->second;
  for (const std::string& name : proto.input()) function.inputs.push_back({name});
  for (const std::string& name : proto.output()) function.outputs.push_back({name});
  AddNodes(views[kNodes], function, model, 0);
  for (const Bytes& value : views[kDefaults])
    function.defaults.insert(ParseAttribute(value, model, 0));
  // Where the model imports a domain too, ONNX requires that both versions mean the same.
  for (const onnx::OperatorSetIdProto& opset : proto.opset_import()) {
    model.opsets.emplace(DomainOf(opset.domain()), opset.version());
  }
}

Model ParseContents(const Bytes& contents) {
  constexpr int kFunctions = onnx::ModelProto::kFunctionsFieldNumber;
  constexpr int kGraph = onnx::ModelProto::kGraphFieldNumber;
  onnx::ModelProto proto;
  FieldViews views = ParseAllBut({kGraph, kFunctions}, contents, proto);
  if (!views.contains(kGraph)) Fail("it holds no graph, and may be truncated");
  if (proto.opset_import().empty()) Fail("it names no opset, and may be truncated");
  Model model;
  for (const onnx::OperatorSetIdProto& opset : proto.opset_import()) {
    model.opsets[DomainOf(opset.domain())] = opset.version();
  }
  for (const Bytes& graph : views.at(kGraph)) ParseGraph(graph, model, model, 0);
  for (const Bytes& function : views[kFunctions]) AddFunction(function, model);
  if (model.outputs.empty()) Fail("its graph has no outputs");
  return model;
}

}  // namespace

Model ParseModel(const ModelSource& source) {
  const std::string_view contents = source.contents.view();
  if (contents.empty()) Fail("the file is empty");
  try {
    return ParseContents(source.contents);
  } catch (const Error& error) {
    for (const auto& [offset, magic, what, cure] : kLookalikes) {
      if (contents.substr(std::min(offset, contents.size())).starts_with(magic)) {
        Fail("the file is not an ONNX model but %s; %s", what, cure);
      }
    }
    if (contents.front() != kModelTag) Fail("the file is not an ONNX model");
    Fail("the file is not a valid ONNX model: %s", error.what());
  }
}

std::vector<ModelGraph*> ModelNode::subgraphs() const {
  std::vector<ModelGraph*> graphs;
  for (const auto& [key, value] : attributes) {
    if (const auto* graph = std::get_if<Subgraph>(&value)) graphs.push_back(graph->get());
  }
  return graphs;
}

std::string Describe(const ModelNode& node) {
  return absl::StrFormat("node \"%s\" (%s)", node.name, node.op);
}

}  // namespace ferry::onnx_import
