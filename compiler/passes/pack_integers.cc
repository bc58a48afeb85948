// An int32 product whose operands are bytes less their zero points. Only the bytes meet in the
// inner loop, as
//
//   sum((x - zx) * (w - zw)) = sum(x * w) - zx * sum(w - zw) - zw * sum(x)
//
// where the second term usually joins the bias, and the third is usually 0.

#include <algorithm>
#include <map>

#include "compiler/graph/builder.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/quantised.h"
#include "compiler/passes/match.h"
#include "compiler/passes/packing.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

// float32 holds every whole number up to 2^24, and so any sum of this many products of bytes.
constexpr int64_t kLargestExact = 1 << 24;
constexpr int64_t kMostExactTaps = kLargestExact / (255 * 255);

// Stands for values - zero, where the int32 zero is one that a byte could be.
struct Centred {
  Value values, zero;

  Centred As(DType dtype) const {
    if (values.dtype() == dtype) return *this;
    return {FlipSign(values), zero + FlipOffset(values.dtype())};
  }
  bool HasZero() const {
    const Tensor* known = zero.constant();
    return known == nullptr ||
           std::ranges::any_of(known->As<int32_t>(), [](int z) { return z != 0; });
  }
};

// A constant as int8, with a zero for each place on `axis` if it needs them.
std::optional<Centred> Narrowed(Value constant, int axis) {
  const std::span<const int32_t> numbers = constant.constant()->As<int32_t>();
  const int64_t count = constant.shape()[axis].offset();
  const int64_t run = ProductOf(constant.shape(), axis + 1, constant.rank()).offset();
  const auto for_each = [&](const auto& visit) {
    for (int64_t at = 0, place = 0; at < std::ssize(numbers);
         place = place + 1 == count ? 0 : place + 1) {
      for (const int64_t end = at + run; at < end; ++at) visit(at, place);
    }
  };
  std::vector<int64_t> low(count);
  std::vector<int64_t> high(count);
  for_each([&](int64_t at, int64_t place) {
    low[place] = std::min<int64_t>(low[place], numbers[at]);
    high[place] = std::max<int64_t>(high[place], numbers[at]);
  });
  std::vector<int64_t> zeros(count);
  for (int64_t place = 0; place < count; ++place) {
    if (high[place] - low[place] > 255) return std::nullopt;
    zeros[place] = std::clamp<int64_t>(0, -128 - low[place], 127 - high[place]);
  }
  Tensor bytes(DType::kInt8, constant.constant()->dims());
  const std::span<int8_t> narrow = bytes.AsMutable<int8_t>();
  for_each([&](int64_t at, int64_t place) {
    narrow[at] = static_cast<int8_t>(numbers[at] + zeros[place]);
  });
  Dims along(constant.rank(), 1);
  along[axis] = count;
  Graph& graph = constant.graph();
  return Centred{graph.AddConstant(bytes),
                 graph.AddConstant(Tensor::FromInts(DType::kInt32, along, zeros))};
}

// The zero may vary only along `axis`.
std::optional<Centred> AsCentred(Value x, int axis) {
  if (x.constant() != nullptr) return Narrowed(x, axis);
  const Node& node = x.node();
  if (node.Is("transpose") || node.Is("reshape")) {
    const std::optional<Centred> inner =
        node.inputs[0].rank() > 0 ? AsCentred(node.inputs[0], 0) : std::nullopt;
    if (!inner || Product(inner->zero.shape()) != 1) return std::nullopt;
    return Centred{x.graph().AddCopy(node, {inner->values}).result(), Reshape(inner->zero, {})};
  }
  if (!node.Is("cast") && !node.Is("centre")) return std::nullopt;
  const Value values = node.inputs[0];
  if (!IsInteger(values.dtype()) || ByteWidth(values.dtype()) != 1 || values.shape() != x.shape())
    return std::nullopt;
  if (node.Is("cast")) return Centred{values, ScalarLike(x, 0)};
  const Value zero = ExpandRank(node.inputs[1], x.rank());
  if (Product(zero.shape()) != zero.shape()[axis]) return std::nullopt;
  return Centred{values, node.inputs[1]};
}

// For each result of a product, the sum of the left operand's elements that went into it, in a
// shape that broadcasts. Padding counts as `fill`.
Value SumsOfLeft(const Node& product, Value x, Value fill) {
  if (product.Is("matmul")) return Sum(Cast(x, DType::kInt32), {x.rank() - 1});
  const Shape& w = product.inputs[1].shape();
  const Shape& y = product.types[0].shape;
  const int64_t groups = Call(product).Int("groups");
  const Value grouped = Reshape(Centre(x, fill), Replace(x.shape(), 1, {groups, w[1]}));
  const Value pixels = Reshape(Sum(grouped, {2}), Replace(x.shape(), 1, {groups}));
  const Value ones = Zeros(x.graph(), {DType::kInt32, Join({groups, 1}, DropFirst(w, 2))}) + 1;
  const Value sums = x.graph().AddCopy(product, {pixels, ones}).result() +
                     fill * SizeValue(x.graph(), Product(DropFirst(w, 1)), DType::kInt32);
  if (groups == 1) return sums;
  return Reshape(BroadcastTo(Reshape(sums, Replace(y, 1, {groups, 1})),
                             Replace(y, 1, {groups, y[1] / groups})),
                 y);
}

class Packer {
 public:
  Packer(const Graph& graph, const Target& target, LayerNotes& notes)
      : target_(target), notes_(notes), users_(UsersOf(graph)), known_(FindKnownNodes(graph)) {}

  Value Pack(const Node& node, const Values& in) {
    if (node.Is("conv") || node.Is("matmul")) return Multiply(node, in);
    if (node.Is("centre") && node.inputs[0].From("round_steps") != nullptr &&
        IsUsedOnce(node.inputs[0]))
      return Recentre(node, in);
    const auto found = in.empty() ? parts_.end() : parts_.find(in[0]);
    if (found == parts_.end()) return {};
    const auto& [base, offset] = found->second;
    if (node.Is("add") && known_[node.inputs[1].node().id] && IsUsedOnce(node.inputs[0]) &&
        in[0].type() == node.types[0])
      return Remember(base, offset ? offset + in[1] : in[1]);
    if (node.Is("cast") && node.types[0].dtype == DType::kFloat32) return AsFloats(in[0]);
    return {};
  }

 private:
  // An int32 value as base + offset. The base may be whole numbers in float32.
  struct Parts {
    Value base, offset;
  };

  bool IsUsedOnce(Value old) const { return users_[old.node().id].size() == 1; }

  Value Remember(Value base, Value offset) {
    const Value whole = Cast(base, DType::kInt32);
    const Value result = offset ? whole + offset : whole;
    parts_[result] = {base, offset};
    return result;
  }

  // Adding two floats that are exact rounds just as converting their exact sum does.
  Value AsFloats(Value x) const {
    const auto found = parts_.find(x);
    if (found == parts_.end() || !IsFloat(found->second.base.dtype()))
      return Cast(x, DType::kFloat32);
    const auto& [base, offset] = found->second;
    if (!offset) return base;
    const auto is_exact = [](int64_t term) { return std::abs(term) <= kLargestExact; };
    if (offset.constant() == nullptr ||
        !std::ranges::all_of(offset.constant()->As<int32_t>(), is_exact))
      return Cast(x, DType::kFloat32);
    return base + Cast(offset, DType::kFloat32);
  }

  // What is rounded only to be widened again need never be a byte.
  Value Recentre(const Node& node, const Values& in) {
    const Value result = Centre(in[0], in[1]);
    const Node& rounding = in[0].node();
    if (!AreEqual(rounding.inputs[1], in[1]) || !IsUsedOnce(node.result())) return result;
    parts_[result] = {Apply("whole_steps", rounding.inputs, rounding.attrs), {}};
    return result;
  }

  static bool AreEqual(Value a, Value b) {
    if (a.From("add") != nullptr && b.From("add") != nullptr)
      return std::ranges::equal(a.node().inputs, b.node().inputs, AreEqual);
    return a == b || (ScalarOf(a) && ScalarOf(a) == ScalarOf(b));
  }

  Value Multiply(const Node& node, const Values& in) {
    if (node.types[0].dtype != DType::kInt32 || Product(in[1].shape()) == 0) return {};
    const bool is_conv = node.Is("conv");
    const std::optional<Centred> x = AsCentred(in[0], is_conv ? 0 : in[0].rank() - 2);
    const std::optional<Centred> w = AsCentred(in[1], is_conv ? 0 : in[1].rank() - 1);
    if (!x || !w || (is_conv && Product(x->zero.shape()) != 1) ||
        !IsWorthPacking(node, known_[node.inputs[1].node().id], target_)) {
      notes_.Add(node, "int32");
      return {};
    }
    notes_.Add(node, "int8");
    // No instruction sums along a channel's taps faster than a float's multiply-add does.
    if (IsDepthwise(node) && ProvablyAtMost(Product(DropFirst(in[1].shape(), 1)), kMostExactTaps))
      return Remember(in[0].graph().AddCopy(node, {AsFloats(in[0]), AsFloats(in[1])}).result(), {});

    const PanelFormat format = IntegerFormat(target_);
    const Packing packing(node, target_, format);
    if (format.group() < 4) {
      return packing.Contract(Cast(in[0], DType::kInt16),
                              packing.Weights(Cast(in[1], DType::kInt16)));
    }
    const bool is_unsigned = format.kind == PanelFormat::Kind::kUnsignedBytes;
    const Centred left = x->As(is_unsigned ? DType::kUInt8 : DType::kInt8);
    const Centred right = w->As(DType::kInt8);
    const Value fill = is_conv && left.HasZero() ? Reshape(left.zero, {}) : Value();
    Value sums = packing.Contract(left.values, packing.Weights(right.values), fill);
    // From an axis of the weights to that of the result.
    const auto by_column = [&](Value v) {
      return is_conv ? SwapAxes(ExpandRank(v, sums.rank()), 0, 1) : v;
    };
    if (right.HasZero())
      sums = sums - by_column(right.zero) *
                        SumsOfLeft(node, left.values, fill ? fill : ScalarLike(sums, 0));
    if (!left.HasZero()) return sums;
    const std::vector<int> depth =
        is_conv ? AxisRange(1, sums.rank()) : std::vector{in[1].rank() - 2};
    return Remember(sums, -left.zero * by_column(Sum(in[1], depth)));
  }

  const Target& target_;
  LayerNotes& notes_;
  const std::vector<std::vector<const Node*>> users_;
  const std::vector<bool> known_;
  // Of values of the new graph.
  std::map<Value, Parts> parts_;
};

}  // namespace

Graph PackIntegers(const Graph& graph, const Target& target, LayerNotes& notes) {
  Packer packer(graph, target, notes);
  return Rewrite(graph, [&](Graph&, const Node& node, const Values& inputs) {
    const Value packed = packer.Pack(node, inputs);
    return packed ? Values{packed} : Values{};
  });
}

}  // namespace ferry
