#include "compiler/schedule/cpu/lines.h"

#include <algorithm>

#include "compiler/graph/builder.h"
#include "compiler/loop/rewrite.h"
#include "compiler/schedule/kernel_class.h"
#include "compiler/schedule/product.h"
#include "compiler/schedule/reductions.h"

namespace ferry::cpu {
namespace {

// A wider window is more like a reduction over the whole.
constexpr int64_t kMaxReach = 16;
// A shorter line would not fill vectors.
constexpr int64_t kFewestElements = 16;

// Which axes number the lines, in all the tensors of a chain.
enum class Form : uint8_t {
  kImages,    // The second.
  kRows,      // All but the last.
  kMatrices,  // The last but one.
};

std::optional<Lines> LinesOf(const Shape& shape, Form form) {
  const int rank = static_cast<int>(shape.size());
  if (rank < 2 || (form == Form::kImages && rank != 4)) return std::nullopt;
  const int end = form == Form::kImages ? 2 : rank - 1;
  const int first = form == Form::kRows ? 0 : end - 1;
  Lines lines = {.first_axis = first,
                 .end_axis = end,
                 .batches = ProductOf(shape, 0, first),
                 .count = ProductOf(shape, first, end),
                 .rows = ProductOf(shape, end, rank - 1),
                 .elements = ProductOf(shape, end, rank)};
  if (ProvablyAtMost(lines.count, 1) || lines.batches * lines.elements == 0) return std::nullopt;
  return lines;
}

bool AreAlike(const Lines& a, const Lines& b) {
  return a.batches == b.batches && a.count == b.count && a.elements == b.elements;
}

// The offset of `index` among the axes from `first` up to `end`.
Expr OffsetWithin(const Index& index, const Shape& shape, int first, int end) {
  return loop::Flatten({index.begin() + first, index.begin() + end},
                       {shape.begin() + first, shape.begin() + end});
}

// One kernel of a chain.
class Link {
 public:
  Link(const Node& node, const Target& target)
      : node_(node), fused_(node), class_(Classify(fused_, target)) {}

  // Of the tensor that its generator loops over.
  const Shape& shape() const {
    if (IsWinogradOutput()) return fused_.anchor()->inputs[0].shape();
    return class_ == KernelClass::kLoopNest ? node_.types[0].shape
                                            : fused_.anchor()->types[0].shape;
  }

  bool CanMake(const Lines& lines, Form form) const {
    switch (class_) {
      case KernelClass::kContraction: {
        const Size batches = ExtentOf(AsMatrixProduct(fused_).batch);
        return fused_.anchor()->Is("packed_conv") || batches == 1 || batches == lines.batches;
      }
      case KernelClass::kDepthwise: return form == Form::kImages;
      case KernelClass::kWinograd: return form == Form::kRows;
      case KernelClass::kLoopNest: return LoopNestCanMake(lines);
      default: return false;
    }
  }

  // Whether its lines are those of its result, as the next kernel needs them to be.
  bool CanFeed(const Lines& lines, Form form) const {
    const std::optional<Lines> stored = LinesOf(node_.types[0].shape, form);
    const bool moves = class_ != KernelClass::kLoopNest && fused_.Transposes();
    return stored && AreAlike(*stored, lines) && !moves && !IsWinogradOutput();
  }

  std::optional<Reach> ReachInto(const Node& before, const Lines& lines, Form form) const {
    if (std::ranges::count(node_.inputs, before.result()) != 1) return std::nullopt;
    const size_t place = std::ranges::find(node_.inputs, before.result()) - node_.inputs.begin();
    const Value input = node_.regions[0].inputs()[place].value;
    if (IsWinogradOutput()) {
      const bool alone = UsersOf(node_.regions[0])[input.node().id].size() == 1;
      if (!alone || fused_.anchor()->inputs[0] != input) return std::nullopt;
      return Reach{1, 0, 0};
    }
    const Index index = loop::IndexOver(shape());
    const Index result =
        class_ == KernelClass::kLoopNest
            ? index
            : Unflatten(fused_.ResultOffset(Flatten(index, shape())), node_.types[0].shape);
    const Lines theirs = LinesOf(input.shape(), form).value();
    const Expr batch = OffsetWithin(index, shape(), 0, lines.first_axis);
    const Expr line = OffsetWithin(index, shape(), lines.first_axis, lines.end_axis);
    const Expr& fastest = line.opcode() == loop::Opcode::kLinear ? line->args.back() : line;

    std::optional<Reach> reach;
    for (const Index& read : fused_.ReadsOf(input, result)) {
      const Expr source = OffsetWithin(read, input.shape(), theirs.first_axis, theirs.end_axis);
      const int64_t stride = StrideOf(source, fastest).value_or(0).constant().value_or(0);
      const auto [low, high] = (source - line * stride)->range;
      if (stride < 1 || !low || !high || !low->constant() || !high->constant() ||
          (OffsetWithin(read, input.shape(), 0, theirs.first_axis) - batch).size() != Size(0) ||
          (reach && reach->stride != stride)) {
        return std::nullopt;
      }
      if (!reach) reach = {stride, low->offset(), high->offset()};
      reach = {stride, std::min(reach->first, low->offset()),
               std::max(reach->last, high->offset())};
    }
    return reach && reach->last - reach->first < kMaxReach ? reach : std::nullopt;
  }

 private:
  bool IsWinogradOutput() const {
    return class_ == KernelClass::kWinograd && fused_.anchor()->Is("winograd_output");
  }

  bool LoopNestCanMake(const Lines& lines) const {
    const Node* anchor = fused_.anchor();
    if (ProvablyAtMost(lines.elements, kFewestElements - 1)) return false;
    if (anchor != nullptr && anchor->Is("concat"))
      return Call(*anchor).Axis("axis") >= lines.end_axis;
    if (anchor != nullptr && anchor->op->pattern == Fusion::kOpaque) return false;
    // A reduction that several lines share would be repeated for each.
    const Assignment all = fused_.Assignments().at(0);
    const auto is_per_line = [&](const Expr& reduce) {
      return std::all_of(all.index.begin(), all.index.begin() + lines.end_axis,
                         [&](const Expr& i) { return i.size() || Uses(reduce, i); });
    };
    return std::ranges::all_of(PartsOf(all.value, loop::Opcode::kReduce), is_per_line);
  }

  const Node& node_;
  const FusedKernel fused_;
  const KernelClass class_;
};

std::optional<ChainShape> ShapeIn(Form form, std::span<const Node* const> kernels,
                                  const Target& target) {
  ChainShape shape;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Link link(*kernels[i], target);
    const std::optional<Lines> lines = LinesOf(link.shape(), form);
    if (!lines || !link.CanMake(*lines, form)) return std::nullopt;
    if (i + 1 < kernels.size() && !link.CanFeed(*lines, form)) return std::nullopt;
    shape.lines.push_back(*lines);
    if (i == 0) continue;
    const std::optional<Reach> reach = link.ReachInto(*kernels[i - 1], *lines, form);
    if (!reach || lines->batches != shape.lines[0].batches) return std::nullopt;
    shape.reaches.push_back(*reach);
  }
  return shape;
}

// A line that no later kernel reads is never made, and its bad index would go unreported.
bool Checks(const Node* kernel) {
  return std::ranges::any_of(kernel->regions[0].nodes(),
                             [](const auto& node) { return node->op->checks || node->op->update; });
}

}  // namespace

std::vector<int64_t> ChainShape::LinesHeld(int64_t strip_lines) const {
  std::vector<int64_t> held(lines.size(), strip_lines);
  for (size_t i = reaches.size(); i-- > 0;) {
    const Reach& reach = reaches[i];
    held[i] = ((held[i + 1] - 1) * reach.stride) + reach.last - reach.first + 1;
  }
  return held;
}

std::optional<ChainShape> ShapeOfChain(std::span<const Node* const> kernels, const Target& target) {
  if (target.gpu || std::ranges::any_of(kernels, Checks)) return std::nullopt;
  // Attention's scores have four axes too, but are no image.
  const bool has_matmul = std::ranges::any_of(kernels, [](const Node* kernel) {
    const Node* anchor = FusedKernel(*kernel).anchor();
    return anchor != nullptr && anchor->Is("packed_matmul");
  });
  for (const Form form : {Form::kImages, Form::kRows, Form::kMatrices}) {
    if (form == Form::kImages && has_matmul) continue;
    if (std::optional<ChainShape> shape = ShapeIn(form, kernels, target)) return shape;
  }
  return std::nullopt;
}

}  // namespace ferry::cpu
