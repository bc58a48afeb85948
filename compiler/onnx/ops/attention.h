// Attention and rotary embeddings. Heads are [batch, heads, tokens, width].

#pragma once

#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {

// From [batch, tokens, heads * width], and back.
Value SplitHeads(Value x, const Size& heads);
Value JoinHeads(Value x);

// These take keys and values that have a head for each group of the queries' heads. A scale of 0
// stands for 1 / sqrt(width).
Value AttentionScores(Value queries, Value keys, double scale);
Value WeighValues(Value weights, Value values);

// Hides from each query the keys after the place `last`, which broadcasts to a column of scores.
Value HideAfter(Value scores, Value last);

// Turns the first pairs of the last axis of `x`, by angles that broadcast to it. The two of a pair
// are neighbours if `interleaved`, and else lie in different halves.
Value TurnPairs(Value x, Value cosines, Value sines, bool interleaved);

// Turns the first pairs of each head of the first input by angles that broadcast to [batch, tokens,
// pairs]. The input is heads, or else has `heads` of them joined.
Value Rotate(NodeReader& n, const Size& heads, Value cosines, Value sines);

}  // namespace ferry::onnx_import
