// Sequences and optionals, which exist only while importing: what is left is their tensors.

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {
namespace {

// Each element costs a node.
constexpr int64_t kMaxLength = 1 << 16;

const Values& Elements(NodeReader& n) {
  const Values* elements = n.scope().SequenceOf(n.In(0));
  if (elements == nullptr) Fail("%s must be a sequence", n.Describe(0));
  return *elements;
}

Values Captured(NodeReader& n) {
  Values elements = Elements(n);
  for (Value& element : elements) element = n.scope().Capture(element);
  return elements;
}

// It counts from the end if negative, and is `last` by default.
int64_t Position(NodeReader& n, int64_t last) {
  const int64_t length = std::ssize(Elements(n));
  const int64_t given = n.Int("position", last);
  const int64_t position = given < 0 ? given + length : given;
  if (position < 0 || position > last)
    Fail("position %d is out of range for a sequence of %d", given, length);
  return position;
}

Value Stack(Values elements, int axis) {
  for (Value& element : elements) element = Unsqueeze(element, axis);
  return Concat(elements, axis);
}

Value ImportEmpty(NodeReader& n) {
  n.Ignore("dtype");
  return n.scope().AddSequence({});
}

Value ImportConstruct(NodeReader& n) { return n.scope().AddSequence(n.inputs()); }

Value ImportLength(NodeReader& n) { return SizeValue(n.graph(), std::ssize(Elements(n))); }

Value ImportInsert(NodeReader& n) {
  Values elements = Elements(n);
  elements.insert(elements.begin() + Position(n, std::ssize(elements)), n.In(1));
  return n.scope().AddSequence(std::move(elements));
}

Value ImportErase(NodeReader& n) {
  Values elements = Elements(n);
  elements.erase(elements.begin() + Position(n, std::ssize(elements) - 1));
  return n.scope().AddSequence(std::move(elements));
}

// A position that only the run can tell picks among elements of one shape.
Value ImportAt(NodeReader& n) {
  const Values& elements = Elements(n);
  const auto is_like_first = [&](Value v) { return v.type() == elements[0].type(); };
  if (!n.known().IsConstant(n.In(1)) && !elements.empty() &&
      std::ranges::all_of(elements, is_like_first))
    return Gather(Stack(Captured(n), 0), n.Scalar("position", n.In(1)), 0);
  return n.scope().Capture(elements[Position(n, std::ssize(elements) - 1)]);
}

Value ImportConcat(NodeReader& n) {
  const Values elements = Captured(n);
  if (elements.empty()) Fail("its sequence is empty");
  const int rank = elements[0].rank();
  if (std::ranges::count(elements, rank, &Value::rank) != std::ssize(elements))
    Fail("the tensors of its sequence differ in rank");
  return n.Flag("new_axis") ? Stack(elements, n.Axis("axis", rank + 1))
                            : Concat(elements, n.Axis("axis", rank));
}

// A scalar "split" is the length of every part but the last, which may be shorter.
Shape SplitLengths(NodeReader& n, const Size& extent) {
  if (n.In(1) && n.In(1).rank() != 0) return n.Sizes("split");
  const Size length = n.In(1) ? n.SizeOf("split") : 1;
  n.RequireAtMost(1, length, "\"split\" must be above 0");
  const std::optional<int64_t> count = CeilDiv(extent, length).constant();
  if (!count) {
    Unsupported("the length of its sequence must be known when compiling, but %s",
                DependsOnData(extent) || DependsOnData(length)
                    ? "depends on data"
                    : "depends on sizes that are not; fix them with --dim NAME=N");
  }
  if (*count > kMaxLength) Unsupported("a sequence may hold at most %d tensors", kMaxLength);
  Shape lengths(*count, length);
  if (*count > 0) lengths.back() = extent - (*count - 1) * length;
  return lengths;
}

Value ImportSplit(NodeReader& n) {
  const Value x = n.In(0);
  const int axis = n.Axis("axis", x.rank(), 0);
  const bool keeps_axis = n.Flag("keepdims", true) || n.In(1);
  const Shape lengths = SplitLengths(n, x.shape()[axis]);
  n.RequireEqual(std::accumulate(lengths.begin(), lengths.end(), Size()), x.shape()[axis],
                 "axis %d of %s does not split into %s", axis, n.Describe(0), ToString(lengths));
  Values parts;
  Size begin = 0;
  for (const Size& length : lengths) {
    parts.push_back(keeps_axis ? SliceAxis(x, axis, begin, length) : Take(x, axis, begin));
    begin = begin + length;
  }
  return n.scope().AddSequence(std::move(parts));
}

Value ImportHasElement(NodeReader& n) { return Number(n.graph(), n.In(0) ? 1 : 0, DType::kBool); }

}  // namespace

OperatorRows SequenceOperators() {
  return {
      {"ConcatFromSequence", 11, "[input_sequence", "axis new_axis", ImportConcat},
      {"OptionalGetElement", 18, "[input", "", [](NodeReader& n) { return n.In(0); }},
      {"OptionalHasElement", 18, "[input?", "", ImportHasElement},
      {"SequenceAt", 11, "[input_sequence position", "", ImportAt},
      {"SequenceConstruct", 11, "inputs*", "", ImportConstruct},
      {"SequenceEmpty", 11, "", "@dtype", ImportEmpty},
      {"SequenceErase", 11, "[input_sequence $position?", "", ImportErase},
      {"SequenceInsert", 11, "[input_sequence tensor $position?", "", ImportInsert},
      {"SequenceLength", 11, "[input_sequence", "", ImportLength},
      {"SplitToSequence", 11, "input $split?", "axis keepdims", ImportSplit},
  };
}

}  // namespace ferry::onnx_import
