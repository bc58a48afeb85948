// A dequantize is moved down the graph for as long as its users can take the integers, and a
// quantize looks up the graph for the factors that its division can be folded into.

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "compiler/graph/builder.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/quantised.h"
#include "compiler/passes/match.h"
#include "compiler/passes/packing.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

// More 16-bit terms might overflow an int32.
constexpr int64_t kLongestSum = INT32_MAX / 65535;
// Enough for a bias, a residual and both sides of a clip.
constexpr int kDeepestFold = 6;
// Dividing each factor by less than this might overflow where dividing their result would not.
constexpr double kLeastFoldedScale = 0x1p-40;

Value Float32(Value x) { return Cast(x, DType::kFloat32); }
bool IsOne(Value parameter) { return Product(parameter.shape()) == 1; }
bool IsPositive(Value scale) { return ScalarOf(scale) > 0 && std::isfinite(*ScalarOf(scale)); }

// The operands of a dequantize.
struct Quantised {
  explicit Quantised(const Node& node)
      : values(node.inputs[0]), scale(node.inputs[1]), zero(node.inputs[2]) {}

  bool IsPerTensor() const { return IsOne(scale) && IsOne(zero); }
  // Whether the scale and the zero are the same along an axis.
  bool IsEvenAlong(int axis) const {
    return std::ranges::all_of(Values{scale, zero}, [&](Value v) {
      const int own = axis - (values.rank() - v.rank());
      return own < 0 || v.shape()[own] == 1;
    });
  }
  bool HasSteps(Value other_scale, Value other_zero) const {
    return IsPositive(scale) && ScalarOf(zero) && ScalarOf(scale) == ScalarOf(other_scale) &&
           ScalarOf(zero) == ScalarOf(other_zero) && zero.dtype() == other_zero.dtype();
  }
  Value Centred() const { return Centre(values, zero); }

  // The same meaning for other values, with a scale or a zero that varies changed as they were.
  Value For(Value others, const std::function<Value(Value)>& change = nullptr) const {
    const auto changed = [&](Value v) { return IsOne(v) ? Reshape(v, {}) : change(v); };
    return Apply("dequantize", {others, changed(scale), changed(zero)});
  }

  Value values, scale, zero;
};

std::optional<Quantised> AsQuantised(Value x) {
  const Node* node = x.From("dequantize");
  return node != nullptr ? std::optional(Quantised(*node)) : std::nullopt;
}

// Runs a node that takes dequantised values on their integers, if it can.
Value OnIntegers(const Node& node, Values in) {
  const std::optional<Quantised> x = AsQuantised(in[0]);
  if (!x) return {};
  const auto again = [&](Value first) {
    in[0] = first;
    return first.graph().AddCopy(node, in).result();
  };
  if (node.Is("transpose")) {
    return x->For(again(x->values), [&](Value v) {
      return Transpose(ExpandRank(v, x->values.rank()), OrderOf(node));
    });
  }
  const auto is_whole = [&](Value v) { return IsOne(v) || v.shape() == x->values.shape(); };
  if (node.Is("reshape") && is_whole(x->scale) && is_whole(x->zero))
    return x->For(again(x->values), again);
  if (!x->IsPerTensor() || !IsPositive(x->scale)) return {};
  if (OnlyPicks(node)) return x->For(again(x->values));
  if (node.Is("concat")) {
    for (Value& part : in) {
      const std::optional<Quantised> other = AsQuantised(part);
      if (!other || !other->HasSteps(x->scale, x->zero)) return {};
      part = other->values;
    }
    return x->For(again(x->values));
  }
  if (node.Is("pad") && (!Call(node).Has(1) || ScalarOf(in[1]) == 0))
    return x->For(Apply("pad", {x->values, x->zero}, node.attrs));
  return {};
}

// Only a few of the moves that a weight may make on its way to a product.
Value OnBlocks(const Node& node, const Values& in) {
  const Node* blocks = in[0].From("dequantize_blocks");
  if (blocks == nullptr || !node.Is("transpose")) return {};
  Values moved = blocks->inputs;
  for (Value& v : moved) v = Transpose(ExpandRank(v, in[0].rank()), OrderOf(node));
  return Apply("dequantize_blocks", moved,
               {{"axis", Inverse(OrderOf(node))[Call(*blocks).Axis("axis")]},
                {"block", Call(*blocks).Int("block")}});
}

// The axes of one operand that a product sums over, or along which it slides.
std::vector<int> SummedAxes(const Node& product, int operand) {
  const int rank = product.inputs[operand].rank();
  if (product.Is("conv")) return AxisRange(operand, rank);
  return {rank - 1 - operand};
}

Size DepthOf(const Node& product) {
  return Product(Permute(product.inputs[1].shape(), SummedAxes(product, 1)));
}

// The constant that `x` is but for the order of its elements, or null.
const Tensor* ConstantBehind(Value x) {
  while (x.From("reshape") != nullptr || x.From("transpose") != nullptr) x = x.node().inputs[0];
  return x.constant();
}

// Whether a bias is sure to fit an int32 beside a sum of `depth` products of bytes.
bool HasRoomFor(const Quantised& bias, const Size& depth) {
  const Tensor* values = ConstantBehind(bias.values);
  const Tensor* zeros = ConstantBehind(bias.zero);
  if (values == nullptr || zeros == nullptr) return false;
  const auto largest = [](const Tensor& tensor) {
    int64_t most = 0;
    for (const int64_t each : tensor.As<int32_t>()) most = std::max(most, std::abs(each));
    return most;
  };
  const int64_t room = INT32_MAX - largest(*values) - largest(*zeros);
  return room >= 0 && ProvablyAtMost(depth, room / (int64_t{255} * 255));
}

// Empty if the product can run in integers.
std::string WhyFloat(const Node& product, const Values& in) {
  for (const int operand : {0, 1}) {
    const std::string its = operand == 0 ? "its input" : "its weight";
    const std::optional<Quantised> x = AsQuantised(in[operand]);
    if (!x) return its + " is not quantised";
    if (ByteWidth(x->values.dtype()) > 1)
      return absl::StrFormat("%s is %s, not 8 bits", its, Name(x->values.dtype()));
    const auto is_even = [&](int axis) { return x->IsEvenAlong(axis); };
    if (!std::ranges::all_of(SummedAxes(product, operand), is_even))
      return "the scale or zero point of " + its + " varies within one sum";
  }
  const Size depth = DepthOf(product);
  if (ProvablyAtMost(depth, kDeepestProduct)) return "";
  return absl::StrFormat("a sum of %s terms might overflow int32", ToString(depth));
}

// A matmul of floats by a matrix of quantised weights, which PackCodes() will keep small.
Value ByWeightsAlone(const Values& in) {
  const Node* cast = in[1].dtype() == DType::kFloat16 ? in[1].From("cast") : nullptr;
  Value weights = cast != nullptr ? cast->inputs[0] : in[1];
  if (weights.rank() != 2) return {};
  const std::optional<Quantised> w = AsQuantised(weights);
  const std::optional<int64_t> depth = weights.shape()[0].constant();
  if (w && w->IsEvenAlong(0) && depth > 0) {
    weights = Apply("dequantize_blocks", {w->values, w->scale, Float32(w->zero)},
                    {{"axis", 0}, {"block", *depth}});
  }
  if (weights.From("dequantize_blocks") == nullptr) return {};
  return Cast(Apply("matmul", {Widen(in[0]), weights}), in[0].dtype());
}

class Lowering {
 public:
  Lowering(const Graph& graph, LayerNotes& notes) : notes_(notes), known_(FindKnownNodes(graph)) {}

  Value Lower(const Node& node, const Values& in) {
    if (in.empty()) return {};
    if (node.Is("quantize")) return Quantise(in[0], in[1], in[2]);
    if (node.Is("conv") || node.Is("matmul")) return Multiply(node, in);
    if (node.Is("add")) return WithBias(in[0], in[1]);
    if (node.Is("reduce_mean") || node.Is("avg_pool")) return Average(node, in[0]);
    const Value moved = OnIntegers(node, in);
    return moved ? moved : OnBlocks(node, in);
  }

 private:
  // Whole numbers times a factor, which a later quantize may change.
  Value Scaled(Value numbers, Value factor) {
    return *scaled_.insert(Float32(numbers) * factor).first;
  }

  Value Multiply(const Node& node, const Values& in) {
    if (!IsFloat(node.types[0].dtype)) return {};
    const std::string reason = WhyFloat(node, in);
    if (!reason.empty()) {
      notes_.Add(node, Name(node.types[0].dtype), reason);
      const bool has_weights = node.Is("matmul") && known_[node.inputs[1].node().id];
      return has_weights ? ByWeightsAlone(in) : Value();
    }
    const Quantised x(in[0].node());
    const Quantised w(in[1].node());
    const Value sums = x.values.graph().AddCopy(node, {x.Centred(), w.Centred()}).result();
    const auto by_channel = [&](Value scale) {
      if (IsOne(scale)) return Reshape(scale, {});
      return node.Is("conv") ? SwapAxes(ExpandRank(scale, sums.rank()), 0, 1) : scale;
    };
    const Value result = Scaled(sums, by_channel(x.scale) * by_channel(w.scale));
    depths_[result] = DepthOf(node);
    return result;
  }

  // Whether `bias` counts the steps of `factor`, a product of two scales, as quantisers make it.
  static bool HasStepsOf(const Quantised& bias, Value factor) {
    const Node& product = factor.node();
    const Tensor* own = bias.scale.constant();
    const Tensor* first = product.inputs[0].constant();
    const Tensor* second = ConstantBehind(product.inputs[1]);
    if (own == nullptr) {
      const Node* reshape = bias.scale.From("reshape");
      own = reshape != nullptr ? reshape->inputs[0].constant() : nullptr;
    }
    if (own == nullptr || first == nullptr || second == nullptr || first->elements() != 1)
      return false;
    const int rank = std::max(factor.rank(), bias.scale.rank());
    if (!IsOne(factor) && !IsOne(bias.scale) &&
        ExpandRank(factor, rank).shape() != ExpandRank(bias.scale, rank).shape())
      return false;
    for (int64_t i = 0; i < std::max(own->elements(), second->elements()); ++i) {
      const double step = first->DoubleAt(0) * second->DoubleAt(i % second->elements());
      if (!(std::abs(own->DoubleAt(i % own->elements()) - step) <= 1e-6 * std::abs(step)))
        return false;
    }
    return true;
  }

  Value WithBias(Value product, Value term) {
    if (depths_.contains(term)) std::swap(product, term);
    const std::optional<Quantised> bias = AsQuantised(term);
    if (!depths_.contains(product) || !bias || bias->values.dtype() != DType::kInt32) return {};
    const Value factor = product.node().inputs[1];
    if (!HasStepsOf(*bias, factor)) return {};
    const Value floats = product.node().inputs[0];
    return Scaled(HasRoomFor(*bias, depths_.at(product)) ? floats.node().inputs[0] + bias->Centred()
                                                         : floats + Float32(bias->Centred()),
                  factor);
  }

  // Whole numbers add up exactly, and so in any order.
  Value Average(const Node& node, Value input) {
    const std::optional<Quantised> x = AsQuantised(input);
    if (!x || !x->IsPerTensor() || ByteWidth(x->values.dtype()) > 2) return {};
    const Value scale = Reshape(x->scale, {});
    if (node.Is("avg_pool"))
      return Scaled(input.graph().AddCopy(node, {Float32(x->Centred())}).result(), scale);
    const std::vector<int> axes = Call(node).Axes("axes");
    const std::optional<int64_t> count = Product(Permute(input.shape(), axes)).constant();
    if (count < 1 || count > kLongestSum) return {};
    return Scaled(Apply("reduce_sum", {x->Centred()}, node.attrs),
                  scale / ScalarLike(scale, static_cast<double>(*count)));
  }

  // x / scale, if that needs no division but of constants and factors.
  Value Steps(Value x, Value scale, int depth) const {
    if (const std::optional<Quantised> q = AsQuantised(x))
      return Float32(q->Centred()) * (q->scale / scale);
    const Node& node = x.node();
    if (scaled_.contains(x)) return node.inputs[0] * (node.inputs[1] / scale);
    if (x.constant() != nullptr) return depth > 0 ? x / scale : Value();
    const bool keeps_scale = node.Is("add") || node.Is("subtract") || node.Is("relu") ||
                             node.Is("maximum") || node.Is("minimum") || node.Is("reshape");
    if (!keeps_scale || depth == kDeepestFold) return {};
    Values parts = node.inputs;
    for (Value& part : parts) {
      part = Steps(part, scale, depth + 1);
      if (!part) return {};
    }
    return x.graph().AddCopy(node, parts).result();
  }

  Value Quantise(Value x, Value scale, Value zero) const {
    const std::optional<Quantised> before = AsQuantised(x);
    if (before && before->HasSteps(scale, zero)) return before->values;
    const bool folds = IsPositive(scale) && ScalarOf(scale) >= kLeastFoldedScale;
    const Value steps = folds ? Steps(x, Reshape(scale, {}), 0) : Value();
    return RoundSteps(steps ? steps : x / scale, zero, zero.dtype());
  }

  LayerNotes& notes_;
  const std::vector<bool> known_;
  // Results of Scaled() in the new graph; and for those of a product alone, its count of terms.
  std::set<Value> scaled_;
  std::map<Value, Size> depths_;
};

}  // namespace

Graph RunInIntegers(const Graph& graph, LayerNotes& notes) {
  Lowering lowering(graph, notes);
  const Graph lowered = Rewrite(graph, [&](Graph&, const Node& node, const Values& inputs) {
    const Value result = lowering.Lower(node, inputs);
    return result ? Values{result} : Values{};
  });
  return Rewrite(lowered, [](Graph&, const Node& node, const Values& in) {
    return node.Is("dequantize") ? Values{Float32(Centre(in[0], in[2])) * in[1]} : Values{};
  });
}

}  // namespace ferry
