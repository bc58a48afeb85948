#include "compiler/schedule/fused_kernel.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "absl/strings/str_join.h"
#include "compiler/graph/builder.h"
#include "compiler/loop/rewrite.h"
#include "compiler/ops/panels.h"

namespace ferry {
namespace {

Expr Literal(const Tensor& tensor) {
  if (tensor.elements() != 1) Bug("a kernel holds a constant with many elements");
  const DType dtype = ComputeType(tensor.dtype());
  return IsFloat(dtype) ? loop::Constant(dtype, tensor.DoubleAt(0))
                        : loop::IntConstant(dtype, tensor.IntAt(0));
}

// Builds elements by inlining computes. One that is asked for twice is built once.
class Inliner {
 public:
  Inliner(const FusedKernel& kernel, Expr anchor_element)
      : kernel_(kernel), anchor_element_(std::move(anchor_element)) {}

  Expr Element(Value value, const Index& index) {
    if (anchor_element_.defined() && &value.node() == kernel_.anchor()) return anchor_element_;
    for (const auto& [known_index, element] : built_[value]) {
      if (std::ranges::equal(index, known_index, loop::Same)) return element;
    }
    Expr element = Build(value, index);
    built_[value].emplace_back(index, element);
    return element;
  }

  std::vector<Index> PlacesOf(Value value) {
    std::vector<Index> places;
    for (const auto& [index, element] : built_[value]) places.push_back(index);
    return places;
  }

 private:
  Expr Build(Value value, const Index& index) {
    const Node& node = value.node();
    if (value.constant() != nullptr) return Literal(*value.constant());
    if (node.Is("input")) {
      const Expr stored = Load(kernel_.BufferOf(value), Flatten(index, value.shape()));
      return Cast(ComputeType(value.dtype()), stored);
    }
    if (!node.op->compute) Fail("%s cannot stand inside a fused node", node.op->name);
    const Call call(node,
                    [&](int input, const Index& at) { return Element(node.inputs[input], at); });
    return node.op->compute(call, index);
  }

  const FusedKernel& kernel_;
  const Expr anchor_element_;
  std::map<Value, std::vector<std::pair<Index, Expr>>> built_;
};

// Multiply-adds count as two, and all else as one.
Size FlopsOf(const Node& node) {
  // About what a transform takes for each point of a tile.
  constexpr int kWinogradFlops = 8;
  if (node.Is("fused")) return FusedKernel(node).Flops();
  if (node.Is("winograd_output")) return kWinogradFlops * Product(node.inputs[0].shape());
  Size elements = Product(node.types[0].shape);
  if (node.Is("winograd_input")) return kWinogradFlops * elements;
  if (node.Is("multiply_adds")) return 2 * Call(node).Int("steps") * elements;
  if (node.Is("packed_matmul")) return 2 * elements * node.inputs[0].shape().back();
  if (node.Is("packed_conv"))
    return 2 * elements * node.inputs[1].shape()[2] * PanelFormat::Of(Call(node)).group();
  if (node.Is("sparse_block_product")) {
    const Shape& x = node.inputs[0].shape();
    return 2 * Product(node.inputs[1].shape()) * (Call(node).Flag("by_columns") ? x[2] : x[0]);
  }
  if (node.Is("depthwise_conv")) {
    const Shape& weights = node.inputs[1].shape();
    return 2 * elements * Product({weights.begin(), weights.end() - 1});
  }
  if (node.attrs.contains("pool_size")) return elements * Product(Call(node).Sizes("pool_size"));
  if (node.op->pattern == Fusion::kReduction) return Product(node.inputs[0].shape());
  return node.op->pattern <= Fusion::kBroadcast ? elements : 0;
}

// With the kind of any panels: "packed_conv_u8s8".
std::string NameOf(const Node& node) {
  const std::string format = node.attrs.contains("format") ? Call(node).String("format") : "";
  return format.empty() ? node.op->name : node.op->name + "_" + format.substr(0, format.find(' '));
}

std::vector<int> StorageForEach(const Node& fused) {
  std::vector<int> storages(fused.inputs.size() + 1);
  std::iota(storages.begin(), storages.end(), 0);
  return storages;
}

}  // namespace

FusedKernel::FusedKernel(const Node& fused, std::vector<int> storages)
    : body_(fused.regions[0]),
      strip_lines_(Call(fused).Int("strip_lines")),
      storages_(std::move(storages)) {
  std::map<int, loop::Buffer> by_storage;
  for (size_t i = 0; i < storages_.size(); ++i) {
    const bool is_input = i < body_.inputs().size();
    loop::Buffer& buffer = by_storage[storages_[i]];
    if (!buffer) {
      buffer = is_input ? loop::NewBuffer(body_.inputs()[i].name, body_.inputs()[i].value.dtype())
                        : loop::NewBuffer("out", result().dtype());
      buffers_.push_back(buffer);
    }
    operands_.push_back(buffer);
  }
  FindAnchor();
}

FusedKernel::FusedKernel(const Node& fused, std::vector<loop::Buffer> operands)
    : body_(fused.regions[0]), strip_lines_(0), operands_(std::move(operands)) {
  FindAnchor();
}

FusedKernel::FusedKernel(const Node& fused) : FusedKernel(fused, StorageForEach(fused)) {}

void FusedKernel::FindAnchor() {
  std::vector<bool> in_tail(body_.nodes().size());
  for (const auto& node : body_.nodes()) {
    if (node->op->pattern >= Fusion::kReduction && node->op->compute) anchor_ = node.get();
  }
  for (const auto& node : body_.nodes()) {
    in_tail[node->id] = node.get() == anchor_ || std::ranges::any_of(node->inputs, [&](Value v) {
                          return v && in_tail[v.node().id];
                        });
    if (in_tail[node->id] && node->Is("transpose")) transposes_.push_back(node.get());
  }
}

std::vector<const Node*> FusedKernel::links() const {
  std::vector<const Node*> kernels;
  for (const auto& node : body_.nodes()) {
    if (node->Is("fused")) kernels.push_back(node.get());
  }
  return kernels;
}

size_t FusedKernel::PlaceOf(const loop::Buffer& buffer) const {
  return std::ranges::find(operands_, buffer) - operands_.begin();
}

Size FusedKernel::BytesOf(const loop::Buffer& buffer) const {
  const size_t place = PlaceOf(buffer);
  const Value value = place < body_.inputs().size() ? body_.inputs()[place].value : result();
  return Product(value.shape()) * ByteWidth(value.dtype());
}

const loop::Buffer& FusedKernel::BufferOf(Value input) const {
  if (const Node* cast = input.From("cast")) input = cast->inputs[0];
  const auto found = std::ranges::find(body_.inputs(), input, &Graph::Port::value);
  if (found == body_.inputs().end()) Bug("%s is not in memory", input.node().op->name);
  return operands_[found - body_.inputs().begin()];
}

Expr FusedKernel::Element(Value value, const Index& index) const {
  return Inliner(*this, {}).Element(value, index);
}

std::vector<Index> FusedKernel::ReadsOf(Value input, const Index& index) const {
  Inliner inliner(*this, {});
  inliner.Element(result(), index);
  return inliner.PlacesOf(input);
}

Expr FusedKernel::Tail(const Expr& offset, const Expr& anchor_element) const {
  return Inliner(*this, anchor_element)
      .Element(result(), Unflatten(ResultOffset(offset), result().shape()));
}

Expr FusedKernel::ResultOffset(Expr offset) const {
  for (const Node* transpose : transposes_) {
    const Index index = Unflatten(offset, transpose->inputs[0].shape());
    offset = Flatten(Permute(index, OrderOf(*transpose)), transpose->types[0].shape);
  }
  return offset;
}

std::vector<Assignment> FusedKernel::Assignments() const {
  // A concat takes no tail but the cast that storing makes anyway.
  const bool concat = anchor_ != nullptr && anchor_->Is("concat");
  const int axis = concat ? Call(*anchor_).Axis("axis") : 0;
  std::vector<Assignment> assignments;
  Size start = 0;
  for (const Value& part : concat ? anchor_->inputs : Values{result()}) {
    if (Product(part.shape()) == 0) continue;
    const Index index = loop::IndexOver(part.shape());
    Index place = index;
    if (concat) {
      place[axis] = place[axis] + start;
      start = start + part.shape()[axis];
    }
    assignments.push_back({index, Flatten(place, result().shape()), Element(part, index)});
  }
  return assignments;
}

std::string FusedKernel::Name() const {
  constexpr size_t kMaxParts = 5;
  std::vector<std::string> parts;
  for (const Node* node : links()) {
    const FusedKernel link(*node);
    parts.push_back(link.anchor() != nullptr ? NameOf(*link.anchor()) : link.Name());
  }
  if (!parts.empty()) return absl::StrJoin(parts, "_then_");
  for (const auto& node : body_.nodes()) {
    const bool dull = !node->op->compute || node->Is("reshape");
    if (dull || std::ranges::count(parts, node->op->name) != 0) continue;
    if (parts.size() < kMaxParts || node.get() == anchor_) parts.push_back(NameOf(*node));
  }
  return parts.empty() ? "copy" : absl::StrJoin(parts, "_");
}

Size FusedKernel::Flops() const {
  Size flops = 0;
  for (const auto& node : body_.nodes()) flops = flops + FlopsOf(*node);
  return flops;
}

Size FusedKernel::Bytes() const {
  const auto users = UsersOf(body_);
  Size total = BytesOf(output());
  for (const auto& [name, input] : body_.inputs()) {
    Size elements = Product(input.shape());
    // Of a table, only what is picked.
    const Node* user = users[input.node().id].size() == 1 ? users[input.node().id][0] : nullptr;
    if (user != nullptr && (user->Is("gather") || user->Is("slice")) && user->inputs[0] == input)
      elements = Min(elements, Product(user->types[0].shape));
    total = total + elements * ByteWidth(input.dtype());
  }
  return total;
}

}  // namespace ferry
