#include "compiler/onnx/ops/attention.h"

#include <cmath>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/loops.h"
#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {
namespace {

// The same elements with `heads` heads, which then have more or fewer rows.
Value Regrouped(Value x, const Size& heads, const Size& rows) {
  return Reshape(x, {x.shape()[0], heads, rows, x.shape()[3]});
}

// A product in which each head of b serves a group of those of a.
Value GroupedProduct(Value a, Value b) {
  const Size& heads = a.shape()[1];
  const Size& shared = b.shape()[1];
  if (heads == shared) return Matmul(a, b);
  a.graph().Require({heads % shared, Check::Relation::kEqual, 0,
                     absl::StrFormat("%s heads of queries do not divide among %s of keys",
                                     ToString(heads), ToString(shared))});
  return Regrouped(Matmul(Regrouped(a, shared, heads / shared * a.shape()[2]), b), heads,
                   a.shape()[2]);
}

Value Hidden(Value scores) { return ScalarLike(scores, -HUGE_VAL); }

Value HeadsOf(NodeReader& n, int input, std::string_view count) {
  n.RequireRank(input, 3, 4);
  n.RequireFloats(input);
  if (n.In(input).rank() == 3) return SplitHeads(n.In(input), n.Int(count));
  if (n.Has(count))
    n.RequireEqual(n.In(input).shape()[1], n.Int(count), "%s does not have \"%s\" heads",
                   n.Describe(input), count);
  return n.In(input);
}

// A mask that is shorter than the keys hides the rest of them.
Value WithMask(NodeReader& n, Value scores) {
  Value mask = n.In(3);
  n.RequireRank(3, 1, 4);
  const Size missing = scores.shape()[3] - mask.shape().back();
  const bool is_bool = mask.dtype() == DType::kBool;
  if (!is_bool) mask = Cast(mask, scores.dtype());
  if (n.since() >= 24 && missing != 0) {
    n.RequireAtMost(0, missing, "%s is longer than the keys", n.Describe(3));
    const Shape pads = Replace(Shape(2 * mask.shape().size(), 0), (2 * mask.rank()) - 1, {missing});
    mask = Apply("pad", {mask, is_bool ? Value() : Hidden(mask)}, {{"pads", pads}});
  }
  return is_bool ? Where(mask, scores, Hidden(scores)) : scores + mask;
}

// Applies all that hides keys from queries. The keys include `past` earlier ones.
Value Masked(NodeReader& n, Value scores, const Size& past) {
  if (n.In(3)) scores = WithMask(n, scores);
  Value first = SizeValue(n.graph(), past, DType::kInt32);
  if (n.In(6)) {
    n.RequireRank(6, 1, 1);
    const Value lengths = AlongAxis(n.In(6), 0, 4);
    scores = Where(Less(IotaLike(lengths, scores.shape()[3]), lengths), scores, Hidden(scores));
    // As ONNX has since corrected opset 24: the queries are the last tokens that the cache holds.
    first = Cast(lengths, DType::kInt32) - SizeLike(first, scores.shape()[2]);
  }
  if (!n.Flag("is_causal")) return scores;
  return HideAfter(scores, first + IotaLike(first, scores.shape()[2], 0, 2));
}

// A query that may see no key, such as padding on the left, gives each a weight of 0. Which those
// are is found from the masks alone, which are far smaller than the scores.
Value ExceptUnseeing(NodeReader& n, Value weights, const Size& past) {
  if (!n.In(3) && !n.In(6)) return weights;
  const Shape shape = {1, 1, weights.shape()[2], weights.shape()[3]};
  const Value bias = Masked(n, Zeros(n.graph(), {weights.dtype(), shape}), past);
  return ExceptWhere(Equal(Reduce("reduce_max", bias, {3}), Hidden(bias)), weights);
}

Values ImportAttention(NodeReader& n) {
  const DType dtype = n.In(0).dtype();
  const Value queries = Widen(HeadsOf(n, 0, "q_num_heads"));
  Value keys = HeadsOf(n, 1, "kv_num_heads");
  Value values = HeadsOf(n, 2, "kv_num_heads");
  if (!n.In(4) != !n.In(5)) Fail("it needs both \"past_key\" and \"past_value\", or neither");
  Size past = 0;
  if (n.In(4)) {
    n.RequireRank(4, 4, 4);
    keys = Concat({n.In(4), keys}, 2);
    values = Concat({n.In(5), values}, 2);
    past = n.In(4).shape()[2];
  }
  // The scores after each stage.
  Values stages = {AttentionScores(queries, Widen(keys), n.Float("scale", 0))};
  const double cap = n.Float("softcap", 0);
  Value scores = cap > 0 ? Apply("tanh", {stages[0] * (1 / cap)}) * cap : stages[0];
  stages.push_back(scores);
  scores = Masked(n, scores, past);
  stages.push_back(scores);
  const DType precision = ComputeType(n.Type("softmax_precision", scores.dtype()));
  const Value weights = Cast(Apply("softmax", {Cast(scores, precision)}), scores.dtype());
  stages.push_back(ExceptUnseeing(n, weights, past));

  const int64_t stage = n.Int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) Fail("\"qk_matmul_output_mode\" must be from 0 to 3");
  const Value y = Cast(WeighValues(stages[3], Cast(values, scores.dtype())), dtype);
  return {n.In(0).rank() == 3 ? JoinHeads(y) : y, keys, values, Cast(stages[stage], dtype)};
}

Value ImportRotaryEmbedding(NodeReader& n) {
  const auto table = [&](int input) {
    n.RequireRank(input, n.In(3) ? 2 : 3, n.In(3) ? 2 : 3);
    return n.In(3) ? Gather(n.In(input), n.In(3), 0) : n.In(input);
  };
  n.Ignore("num_heads");
  return Rotate(n, n.In(0).rank() == 3 ? n.Int("num_heads") : 0, table(1), table(2));
}

// Each token decays a matrix that maps keys to values, and then writes its own pair into it.
Values ImportLinearAttention(NodeReader& n) {
  n.Ignore("chunk_size");
  const std::string rule = n.Choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  if (rule.starts_with("gated") == !n.In(4) || rule.ends_with("delta") == !n.In(5)) {
    Fail(
        "the rule \"%s\" does not suit the inputs: \"gated\" goes with \"decay\", and \"delta\" "
        "with \"beta\"",
        rule);
  }
  const int64_t heads = n.Int("kv_num_heads");
  // As [tokens, batch, heads, 1, width].
  const auto by_token = [&](int input, const Size& count) {
    if (!n.In(input)) return Value();
    n.RequireRank(input, 3, 3);
    return Unsqueeze(
        MoveAxis(SplitHeads(Float32(n.In(input)), n.In(input).shape()[2] == 1 ? 1 : count), 2, 0),
        3);
  };
  const Value queries = by_token(0, n.Int("q_num_heads"));
  const Value keys = by_token(1, heads);
  const Value values = by_token(2, heads);
  const Value decay = by_token(4, heads);
  const Value beta = by_token(5, heads);
  const Shape shape = {keys.shape()[1], heads, keys.shape()[4], values.shape()[4]};
  n.RequireShape(3, shape);
  const Value initial = n.In(3) ? Float32(n.In(3)) : Zeros(n.graph(), {DType::kFloat32, shape});
  const double scale = n.Float("scale", 0);
  const Values results = Repeat(
      n.scope(), keys.shape()[0], {initial}, [&](Scope& scope, Value trip, const Values& carried) {
        const auto now = [&](Value v) { return RowOf(scope, v, trip); };
        Value state = decay ? carried[0] * Transposed(Exp(now(decay))) : carried[0];
        const Value written =
            beta ? now(beta) * (now(values) - Matmul(now(keys), state)) : now(values);
        state = state + Transposed(now(keys)) * written;
        return Trip{{state}, {Squeeze(AttentionScores(now(queries), Transposed(state), scale), 2)}};
      });
  return {Cast(JoinHeads(MoveAxis(results[1], 0, 2)), n.In(0).dtype()),
          Cast(results[0], n.In(n.In(3) ? 3 : 0).dtype())};
}

}  // namespace

Value SplitHeads(Value x, const Size& heads) {
  const std::string problem =
      absl::StrFormat("%s does not divide into %s heads", ToString(x.type()), ToString(heads));
  if (x.rank() != 3 || heads.constant().value_or(1) < 1) Fail("%s", problem);
  x.graph().Require({x.shape()[2] % heads, Check::Relation::kEqual, 0, problem});
  return SwapAxes(Reshape(x, Replace(x.shape(), 2, {heads, x.shape()[2] / heads})), 1, 2);
}

Value JoinHeads(Value x) {
  const Shape& s = x.shape();
  return Reshape(SwapAxes(x, 1, 2), {s[0], s[2], s[1] * s[3]});
}

Value AttentionScores(Value queries, Value keys, double scale) {
  const Value product = GroupedProduct(queries, Transposed(keys));
  return scale != 0 ? Scaled(product, scale)
                    : product * (1 / Sqrt(SizeLike(product, queries.shape()[3])));
}

Value WeighValues(Value weights, Value values) { return GroupedProduct(weights, values); }

Value HideAfter(Value scores, Value last) {
  return Where(AtMost(IotaLike(last, scores.shape()[3]), last), scores, Hidden(scores));
}

Value TurnPairs(Value x, Value cosines, Value sines, bool interleaved) {
  const Size width = x.shape()[3];
  const Size pairs = cosines.shape().back();
  const int part = interleaved ? 4 : 3;
  const Value turning = SliceAxis(x, 3, 0, 2 * pairs);
  const Value split =
      Reshape(turning, Replace(x.shape(), 3, interleaved ? Shape{pairs, 2} : Shape{2, pairs}));
  const Value first = Take(split, part, 0);
  const Value second = Take(split, part, 1);
  const Value real = first * cosines - second * sines;
  const Value imaginary = first * sines + second * cosines;
  Values parts = {
      Reshape(Concat({Unsqueeze(real, part), Unsqueeze(imaginary, part)}, part), turning.shape())};
  if (width != 2 * pairs) parts.push_back(SliceAxis(x, 3, 2 * pairs, width - 2 * pairs));
  return Concat(parts, 3);
}

Value Rotate(NodeReader& n, const Size& heads, Value cosines, Value sines) {
  n.RequireRank(0, 3, 4);
  n.RequireFloats(0);
  const Value input = n.In(0);
  // As [batch, tokens, heads, width] or [batch, heads, tokens, width].
  const Value x = Widen(input.rank() == 3 ? SwapAxes(SplitHeads(input, heads), 1, 2) : input);
  const Size width = x.shape()[3];
  const Size pairs =
      (n.Int("rotary_embedding_dim", 0) != 0 ? n.Int("rotary_embedding_dim") : width) / 2;
  n.RequireAtMost(2 * pairs, width, "\"rotary_embedding_dim\" is more than a head of %s has",
                  n.Describe(0));
  n.RequireAtMost(pairs, cosines.shape().back(), "%s has too few angles", n.Describe(1));
  const auto spread = [&](Value table) {
    return Unsqueeze(SliceAxis(ExpandRank(Widen(table), 3), 2, 0, pairs),
                     input.rank() == 3 ? 2 : 1);
  };
  const Value y = TurnPairs(x, spread(cosines), spread(sines), n.Flag("interleaved"));
  return Cast(Reshape(y, input.shape()), input.dtype());
}

OperatorRows AttentionOperators() {
  constexpr std::string_view kAttributes =
      "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap @softmax_precision";
  return {
      {"Attention", 23, "Q K V attn_mask? past_key? past_value?", kAttributes, ImportAttention, 4},
      {"Attention", 24, "Q K V attn_mask? past_key? past_value? nonpad_kv_seqlen?", kAttributes,
       ImportAttention, 4},
      {"LinearAttention", 27, "query key value past_state? decay? beta?",
       "chunk_size kv_num_heads q_num_heads scale update_rule", ImportLinearAttention, 2},
      {"RotaryEmbedding", 23, "X cos_cache sin_cache position_ids?",
       "interleaved num_heads rotary_embedding_dim", ImportRotaryEmbedding},
  };
}

}  // namespace ferry::onnx_import
