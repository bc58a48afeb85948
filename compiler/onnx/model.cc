#include "compiler/onnx/model.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "common/arrays/wire.h"
#include "common/status.h"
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
    {4, "TFL3", "a TFLite model", "convert it with tf2onnx"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", "convert it with tf2onnx"},
    {0, "<!DOCTYPE", "a web page", "download the file that it links to"},
});

// The tag of ModelProto.ir_version, which writers put first.
constexpr char kModelTag = '\x08';

std::string DomainOf(const std::string& spelling) { return spelling == "ai.onnx" ? "" : spelling; }

StoredTensor NoteLocations(StoredTensor tensor, Model& model) {
  model.external_locations.insert(tensor.locations().begin(), tensor.locations().end());
  return tensor;
}

std::pair<std::string, Attribute> ParseAttribute(const Bytes& message, Model& model) {
  constexpr int kDense = AttributeProto::kTFieldNumber;
  constexpr int kSparse = AttributeProto::kSparseTensorFieldNumber;
  AttributeProto proto;
  const FieldViews tensors = ParseAllBut({kDense, kSparse}, message, proto);
  Attribute value;
  if (tensors.contains(kDense)) {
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
  }
  return {proto.name(), std::move(value)};
}

ModelNode ParseNode(const Bytes& message, Model& model) {
  constexpr int kAttributes = onnx::NodeProto::kAttributeFieldNumber;
  onnx::NodeProto proto;
  FieldViews views = ParseAllBut({kAttributes}, message, proto);
  ModelNode node{proto.name(),
                 proto.op_type(),
                 DomainOf(proto.domain()),
                 {proto.input().begin(), proto.input().end()},
                 {proto.output().begin(), proto.output().end()}};
  if (node.name.empty()) node.name = absl::StrFormat("%s#%d", node.op, model.nodes.size());
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  for (const Bytes& attribute : views[kAttributes]) {
    const auto [entry, added] = node.attributes.insert(ParseAttribute(attribute, model));
    if (!added) Fail("%s has two attributes named \"%s\"", Describe(node), entry->first);
  }
  return node;
}

ModelPort ParsePort(const onnx::ValueInfoProto& proto) {
  const onnx::TypeProto::Tensor& type = proto.type().tensor_type();
  ModelPort port{proto.name(), proto.type().has_tensor_type() || proto.type().ByteSizeLong() == 0,
                 type.elem_type()};
  if (!type.has_shape()) return port;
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

void ParseGraph(const Bytes& message, Model& model) {
  constexpr int kNodes = GraphProto::kNodeFieldNumber;
  constexpr int kDense = GraphProto::kInitializerFieldNumber;
  constexpr int kSparse = GraphProto::kSparseInitializerFieldNumber;
  GraphProto proto;
  FieldViews views = ParseAllBut({kNodes, kDense, kSparse}, message, proto);
  const auto add_initializer = [&](const StoredTensor& tensor) {
    if (!model.initializers.emplace(tensor.name(), NoteLocations(tensor, model)).second) {
      Fail("two initializers are named \"%s\"", tensor.name());
    }
  };
  for (const Bytes& tensor : views[kDense]) add_initializer(StoredTensor::Dense(tensor));
  for (const Bytes& tensor : views[kSparse]) add_initializer(StoredTensor::Sparse(tensor));
  for (const Bytes& node : views[kNodes]) model.nodes.push_back(ParseNode(node, model));
  for (const onnx::ValueInfoProto& input : proto.input()) {
    if (!model.initializers.contains(input.name())) model.inputs.push_back(ParsePort(input));
  }
  for (const onnx::ValueInfoProto& output : proto.output()) {
    model.outputs.push_back(ParsePort(output));
  }
}

Model ParseContents(const Bytes& contents) {
  constexpr int kGraph = onnx::ModelProto::kGraphFieldNumber;
  onnx::ModelProto proto;
  const FieldViews views = ParseAllBut({kGraph}, contents, proto);
  if (!views.contains(kGraph)) Fail("it holds no graph, and may be truncated");
  if (proto.opset_import().empty()) Fail("it names no opset, and may be truncated");
  Model model;
  for (const onnx::OperatorSetIdProto& opset : proto.opset_import()) {
    model.opsets[DomainOf(opset.domain())] = opset.version();
  }
  for (const Bytes& graph : views.at(kGraph)) ParseGraph(graph, model);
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

std::string Describe(const ModelNode& node) {
  return absl::StrFormat("node \"%s\" (%s)", node.name, node.op);
}

}  // namespace ferry::onnx_import
