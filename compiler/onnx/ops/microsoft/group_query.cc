// GroupQueryAttention: causal attention over a cache that each sequence fills to its own length.

#include <array>
#include <cmath>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/onnx/ops/attention.h"
#include "compiler/ops/indexing.h"

namespace ferry::onnx_import {
namespace {

enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPlaces,
  kTotal,
  kCosines,
  kSines,
  kPositions,
  kBias,
  kSink
};

// The queries, the keys and the values. With no "key", the first input holds all three.
std::array<Value, 3> Heads(NodeReader& n) {
  const int64_t heads = n.Int("num_heads");
  const int64_t shared = n.Int("kv_num_heads");
  if (heads < 1 || shared < 1) Fail("\"num_heads\" and \"kv_num_heads\" must be above 0");
  if (!n.In(kKey) != !n.In(kValue)) Fail("it needs both \"key\" and \"value\", or neither");
  n.RequireFloats(kQuery);
  if (n.In(kKey)) {
    return {SplitHeads(n.In(kQuery), heads), SplitHeads(n.In(kKey), shared),
            SplitHeads(n.In(kValue), shared)};
  }
  const Value all = SplitHeads(n.In(kQuery), Size(heads) + 2 * Size(shared));
  return {SliceAxis(all, 1, 0, heads), SliceAxis(all, 1, heads, shared),
          SliceAxis(all, 1, heads + shared, shared)};
}

// `places` is [batch, 1, tokens, 1].
Value Rotated(NodeReader& n, Value x, Value places, Value is_first) {
  if (!n.In(kCosines) || !n.In(kSines)) Fail("\"do_rotary\" needs \"cos_cache\" and \"sin_cache\"");
  n.RequireRank(kCosines, 2, 2);
  const Shape& table = n.In(kCosines).shape();
  n.RequireShape(kSines, table);
  n.RequireShape(kPositions, {x.shape()[0], x.shape()[2]});
  n.RequireAtMost(2 * table[1], x.shape()[3], "%s has too many angles", n.Describe(kCosines));
  Value positions = Squeeze(places, 3);
  if (n.In(kPositions)) {
    // The first prompt counts on from the first position alone.
    const Value given = Int64(n.In(kPositions));
    positions = Where(is_first, positions + Pick(given, 0), Unsqueeze(given, 1));
  }
  const Value rows =
      CheckIndices(positions, table[0], "a position is out of range for " + n.Describe(kCosines));
  const auto angles = [&](int input) { return Widen(Gather(n.In(input), rows, 0)); };
  return Cast(TurnPairs(Widen(x), angles(kCosines), angles(kSines), n.Flag("rotary_interleaved")),
              x.dtype());
}

// A cache of `length` rows: the first `kept` of the past, then the fresh ones, then zeros.
Value Cached(Value past, Value fresh, Value kept, const Size& length) {
  const Value all = past ? Concat({past, fresh}, 2) : fresh;
  const Shape& s = all.shape();
  const Value places = IotaLike(kept, length, 2, 3);
  const Value sources =
      Where(Less(places, kept), places, places - kept + SizeLike(kept, s[2] - fresh.shape()[2]));
  const Value end = SizeLike(kept, s[2]);
  const Value heads = Reshape(IotaLike(kept, s[0] * s[1]), {s[0], s[1], 1});
  const Value rows =
      Gather(Reshape(all, {s[0] * s[1] * s[2], s[3]}), heads * end + Smaller(sources, end - 1), 0);
  return OnlyWhere(Unsqueeze(Less(sources, end), 3), rows);
}

// A sink is one more score in each row, which has no value to weigh.
Value Weights(NodeReader& n, Value scores) {
  if (n.Int("smooth_softmax", 0) != 1 && !n.In(kSink)) return Apply("softmax", {scores});
  n.RequireShape(kSink, {scores.shape()[1]});
  const Value sink = n.In(kSink) ? AlongAxis(Widen(n.In(kSink)), 1, 4) : ScalarLike(scores, 0);
  const Value top = Larger(Reduce("reduce_max", scores, {3}), sink);
  const Value powers = Exp(scores - top);
  return powers / (Sum(powers, {3}) + Exp(sink - top));
}

// `last` and `places` are the last place that each sequence fills, and that of each query.
Value Scores(NodeReader& n, Value queries, Value keys, Value places, Value last) {
  Value scores = AttentionScores(Widen(queries), Widen(keys), n.Float("scale", 0));
  if (const double cap = n.Float("softcap", 0); cap > 0)
    scores = Apply("tanh", {scores * (1 / cap)}) * cap;
  if (const Value bias = n.In(kBias)) {
    n.RequireRank(kBias, 4, 4);
    scores = scores + PadAxis(Widen(bias), 3, 0, keys.shape()[2] - bias.shape()[3]);
  }
  const Value newest = Smaller(places, last);
  if (const int64_t window = n.Int("local_window_size", -1); window > 0) {
    scores = Where(Less(newest - SizeLike(newest, window), IotaLike(newest, keys.shape()[2])),
                   scores, ScalarLike(scores, -HUGE_VAL));
  } else if (window != -1) {
    Fail("\"local_window_size\" must be -1 or above 0");
  }
  return HideAfter(scores, newest);
}

// ONNX Runtime's optimiser writes out the defaults of these.
void RequirePlain(NodeReader& n) {
  n.Ignore("rotary_interleaved");
  n.Ignore("qk_norm_epsilon");  // The weights that it goes with are refused.
  for (const std::string_view name : {"qk_output", "sliding_window_cache", "kv_cache_bit_width"}) {
    if (n.Flag(name)) Unsupported("\"%s\" is not supported", name);
  }
  for (const std::string_view name : {"k_quant_type", "v_quant_type"}) {
    if (n.Has(name) && n.String(name) != "NONE") Unsupported("a quantised cache is not supported");
  }
  if (!n.Flag("causal", true)) Unsupported("\"causal\" must be 1");
}

Values ImportGroupQueryAttention(NodeReader& n) {
  RequirePlain(n);
  if (!n.In(kPastKey) != !n.In(kPastValue))
    Fail("it needs both \"past_key\" and \"past_value\", or neither");
  auto [queries, keys, values] = Heads(n);
  const Size batch = queries.shape()[0];
  const Size tokens = queries.shape()[2];
  if (n.In(kPastKey)) n.RequireRank(kPastKey, 4, 4);
  const Size room = n.In(kPastKey) ? n.In(kPastKey).shape()[2] : 0;
  const Size total = n.SizeOf("total_sequence_length");
  const Size length = Max(total, room);
  n.RequireAtMost(tokens, total, "\"total_sequence_length\" is less than the length of %s",
                  n.Describe(kQuery));

  const std::string problem =
      n.Describe(kLastPlaces) + " does not suit the lengths of the queries and the cache";
  const Value last = CheckIndices(Reshape(n.In(kLastPlaces), {batch, 1, 1}), length, problem);
  // The first prompt has no past, and may be padded on the right.
  const Value is_first = Equal(SizeLike(last, total), SizeLike(last, tokens));
  const Value kept =
      CheckIndices(ExceptWhere(is_first, last + SizeLike(last, 1 - tokens)), room + 1, problem);
  const Value places = Unsqueeze(kept + IotaLike(kept, tokens), 3);
  if (n.Flag("do_rotary")) {
    queries = Rotated(n, queries, places, is_first);
    keys = Rotated(n, keys, places, is_first);
  }
  keys = Cached(n.In(kPastKey), keys, kept, length);
  values = Cached(n.In(kPastValue), values, kept, length);
  const Value weights = Weights(n, Scores(n, queries, keys, places, Unsqueeze(last, 3)));
  return {Cast(JoinHeads(WeighValues(weights, Widen(values))), queries.dtype()), keys, values};
}

}  // namespace

OperatorRows GroupQueryOperators() {
  return {
      {"GroupQueryAttention", 1,
       "query key? value? past_key? past_value? seqlens_k total_sequence_length cos_cache? "
       "sin_cache? position_ids? attention_bias? head_sink?",
       "num_heads kv_num_heads scale softcap local_window_size do_rotary rotary_interleaved "
       "smooth_softmax qk_output causal sliding_window_cache kv_cache_bit_width k_quant_type "
       "v_quant_type qk_norm_epsilon",
       ImportGroupQueryAttention, 3},
  };
}

}  // namespace ferry::onnx_import
