#include "compiler/onnx/ops/microsoft/transformer.h"

#include <utility>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/onnx/ops/attention.h"
#include "compiler/onnx/ops/quantisation.h"
#include "compiler/ops/indexing.h"

namespace ferry::onnx_import {
namespace {

// Whether each query may see each key, to broadcast to the scores.
Value Visible(Value mask, const Shape& scores) {
  if (mask.rank() == 2) return Above(Reshape(mask, {mask.shape()[0], 1, 1, mask.shape()[1]}), 0);
  if (mask.rank() == 3) return Above(Unsqueeze(mask, 1), 0);
  if (mask.rank() != 1) Unsupported("a mask of %s is not supported", ToString(mask.type()));
  // Where each sequence ends, and then perhaps where each starts.
  const Size& batch = scores[0];
  const Value keys = IotaLike(mask, scores[3]);
  const auto bound = [&](int which) {
    return AlongAxis(SliceAxis(mask, 0, which * batch, batch), 0, 4);
  };
  const bool has_starts = mask.shape()[0] == 2 * batch;
  if (!has_starts) {
    mask.graph().Require({mask.shape()[0], Check::Relation::kEqual, batch,
                          "a mask of one axis must have one or two values for each sequence"});
  }
  return has_starts ? And(Less(keys, bound(0)), AtMost(bound(1), keys)) : Less(keys, bound(0));
}

// In ONNX Runtime the last query sees every key, even where the keys outnumber the queries.
Value HideFuture(Value scores, const Size& past) {
  const Size& queries = scores.shape()[2];
  const Size& keys = scores.shape()[3];
  const Value rows = AlongAxis(Iota(scores.graph(), queries, DType::kInt32), 0, 2);
  const Value own = rows + SizeLike(rows, past);
  if (past + queries == keys) return HideAfter(scores, own);
  return HideAfter(scores,
                   Where(Less(rows, SizeLike(rows, queries - 1)), own, SizeLike(rows, keys)));
}

// The keys and the values include `past` earlier ones.
Value Attend(NodeReader& n, Value queries, Value keys, Value values, const Size& past) {
  const double penalty = n.Float("mask_filter_value", -10000);
  Value scores = Plus(AttentionScores(Widen(queries), Widen(keys), n.Float("scale", 0)),
                      WidenIfAny(n.Named("attention_bias")));
  if (const Value mask = n.Named("mask"))
    scores = scores + ExceptWhere(Visible(mask, scores.shape()), ScalarLike(scores, penalty));
  if (n.Flag("unidirectional") && queries.shape()[2] != 1) scores = HideFuture(scores, past);
  return Cast(JoinHeads(WeighValues(Apply("softmax", {scores}), Widen(values))), queries.dtype());
}

Values ImportAttention(NodeReader& n) {
  n.Ignore("rotary_embedding_dim");
  return PackedAttention(n, Plus(Matmul(n.In(0), n.In(1)), n.In(2)));
}

Values ImportMultiHeadAttention(NodeReader& n) {
  if (n.In(0).rank() != 3 || !n.In(1) || !n.In(2))
    Unsupported("packed queries, keys and values are not supported");
  const int64_t heads = n.Int("num_heads");
  Size offset = 0;
  // Keys and values that come as heads have had their bias.
  const auto heads_of = [&](int input) {
    n.RequireRank(input, 3, 4);
    const Value x = n.In(input);
    if (x.rank() == 4) return x;
    const Size begin = std::exchange(offset, offset + x.shape()[2]);
    if (n.In(3)) n.RequireRank(3, 1, 1);
    return SplitHeads(n.In(3) ? x + SliceAxis(n.In(3), 0, begin, x.shape()[2]) : x, heads);
  };
  const Value queries = heads_of(0);
  Value keys = heads_of(1);
  Value values = heads_of(2);
  const Size fresh = keys.shape()[2];
  if (!n.In(6) != !n.In(7)) Fail("it needs both \"past_key\" and \"past_value\", or neither");
  if (n.In(6)) {
    keys = Concat({n.In(6), keys}, 2);
    values = Concat({n.In(7), values}, 2);
  }
  return {Attend(n, queries, keys, values, keys.shape()[2] - fresh), keys, values};
}

Value ImportRotaryEmbedding(NodeReader& n) {
  if (n.Flag("is_packed_batching") || n.Float("scale", 1) != 1)
    Unsupported("\"is_packed_batching\" and \"scale\" are not supported");
  n.RequireRank(0, 3, 4);
  n.RequireRank(2, 2, 2);
  const Value x = n.In(0);
  Value positions = n.In(1);
  // One position is that of the first token.
  if (positions.rank() < 2)
    positions = n.Scalar("position_ids", positions) + IotaLike(positions, x.shape().end()[-2]);
  const Size heads =
      n.Int("num_heads", 0) != 0 ? n.Int("num_heads") : x.shape().back() / (2 * n.In(2).shape()[1]);
  return Rotate(n, heads, Gather(n.In(2), positions, 0), Gather(n.In(3), positions, 0));
}

// Elements of the input `name`, which are quantised if the node has a scale for it.
Value FloatsOf(NodeReader& n, const std::string& name, Value elements) {
  const Value scale = n.Named(name + "_scale");
  if (!scale) return elements;
  return WithMeaning(elements, scale, n.Named(name + "_zero_point")).Floats();
}

Value Normalised(NodeReader& n, std::string_view op, Value x) {
  Values inputs = {x, FloatsOf(n, "gamma", n.Named("gamma"))};
  if (n.Has("beta")) inputs.push_back(FloatsOf(n, "beta", n.Named("beta")));
  return Apply(op, inputs, {{"eps", n.Float("epsilon", 1e-12F)}});
}

// The second and third outputs are for training.
ImportFunction Skip(std::string_view norm) {
  return [=](NodeReader& n) {
    const Value sum = Plus(n.In(0) + n.In(1), n.Named("bias"));
    return Values{Normalised(n, norm, sum), {}, {}, sum};
  };
}

Values ImportEmbedding(NodeReader& n) {
  n.Ignore("mask_index_type");
  n.RequireRank(0, 2, 2);
  const Value ids = n.In(0);
  const auto rows = [&](Value indices, int table, const std::string& name) {
    n.RequireRank(table, 2, 2);
    const Value checked = CheckIndices(indices, n.In(table).shape()[0],
                                       "an index is out of range for " + n.Describe(table));
    return FloatsOf(n, name, Gather(n.In(table), checked, 0));
  };
  const Value positions =
      n.Has("position_ids") ? n.Named("position_ids") : IotaLike(ids, ids.shape()[1]);
  Value sum = rows(ids, 2, "word_embedding") + rows(positions, 3, "position_embedding");
  if (n.In(1) && n.In(4)) sum = sum + rows(n.In(1), 4, "segment_embedding");
  n.RequireShape(7, ids.shape());
  const Value lengths =
      n.In(7) ? Squeeze(Sum(Cast(Equal(n.In(7), ScalarLike(n.In(7), 1)), DType::kInt32), {1}), 1)
              : Zeros(n.graph(), {DType::kInt32, {ids.shape()[0]}});
  return {Normalised(n, "layer_norm", sum), lengths, sum};
}

}  // namespace

Values PackedAttention(NodeReader& n, Value projected) {
  if (n.Flag("do_rotary") || n.Flag("past_present_share_buffer")) {
    Unsupported("\"do_rotary\" and \"past_present_share_buffer\" are not supported");
  }
  n.RequireRank(0, 3, 3);
  const Shape widths = n.Has("qkv_hidden_sizes") ? n.Sizes("qkv_hidden_sizes", 3, 0)
                                                 : Shape(3, projected.shape()[2] / 3);
  Values parts;
  Size begin = 0;
  for (const Size& width : widths) {
    parts.push_back(SplitHeads(SliceAxis(projected, 2, begin, width), n.Int("num_heads")));
    begin = begin + width;
  }
  Size past = 0;
  if (const Value cache = n.Named("past")) {
    if (cache.rank() != 5) Fail("\"past\" must have 5 axes, but is %s", ToString(cache.type()));
    past = cache.shape()[3];
    for (int k = 1; k <= 2; ++k) parts[k] = Concat({Take(cache, 0, k - 1), parts[k]}, 2);
  }
  const Value y = Attend(n, parts[0], parts[1], parts[2], past);
  if (!n.Wants(1)) return {y};
  return {y, Concat({Unsqueeze(parts[1], 0), Unsqueeze(parts[2], 0)}, 0)};
}

OperatorRows TransformerOperators() {
  return {
      {"Attention", 1, "input weights bias? mask? past? attention_bias?",
       "num_heads unidirectional scale mask_filter_value do_rotary past_present_share_buffer "
       "qkv_hidden_sizes rotary_embedding_dim",
       ImportAttention, 2},
      {"EmbedLayerNormalization", 1,
       "input_ids segment_ids? word_embedding position_embedding segment_embedding? gamma beta "
       "mask? position_ids?",
       "epsilon mask_index_type", ImportEmbedding, 3},
      {"MultiHeadAttention", 1,
       "query key? value? bias? mask? attention_bias? past_key? past_value?",
       "num_heads unidirectional scale mask_filter_value", ImportMultiHeadAttention, 3},
      {"QEmbedLayerNormalization", 1,
       "input_ids segment_ids? word_embedding position_embedding segment_embedding? gamma beta "
       "mask? word_embedding_scale position_embedding_scale segment_embedding_scale? gamma_scale "
       "beta_scale word_embedding_zero_point position_embedding_zero_point "
       "segment_embedding_zero_point? gamma_zero_point beta_zero_point",
       "epsilon", ImportEmbedding, 2},
      {"RotaryEmbedding", 1, "input position_ids cos_cache sin_cache",
       "interleaved num_heads rotary_embedding_dim is_packed_batching scale",
       ImportRotaryEmbedding},
      {"SkipLayerNormalization", 1, "input skip gamma beta? bias?", "epsilon", Skip("layer_norm"),
       4},
      {"SkipSimplifiedLayerNormalization", 1, "input skip gamma bias?", "epsilon", Skip("rms_norm"),
       4},
  };
}

}  // namespace ferry::onnx_import
