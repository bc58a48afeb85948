// Evaluates scalar expressions directly: the core of the reference interpreter. It shares no
// arithmetic with generated code, and takes exp and the like from the C library.

#pragma once

#include <map>
#include <vector>

#include "common/tensor.h"
#include "compiler/loop/index.h"

namespace ferry::loop {

// Sets each element of `result` to `value`, cast to the result's type, with the variables of
// `index` (from IndexOver) at that element's position. Every size must be constant. Throws Error
// with the message of a CheckedIndex that fails.
void Evaluate(const Expr& value, const Index& index, const std::map<Buffer, Tensor>& memory,
              Tensor& result);

// Sets the element of a buffer at `offset` to `value`.
struct Write {
  Expr offset, value;
};

// For each value of the variables of `index`, in row-major order, evaluates all of `writes` and
// then makes them to `target`. They may load it through `memory`.
void EvaluateInOrder(const std::vector<Write>& writes, const Index& index,
                     const std::map<Buffer, Tensor>& memory, Tensor& target);

}  // namespace ferry::loop
