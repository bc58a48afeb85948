// Evaluates scalar expressions directly: the core of the reference interpreter. It shares no
// arithmetic with generated code, and takes exp and the like from the C library.

#pragma once

#include <map>

#include "common/tensor.h"
#include "compiler/loop/index.h"

namespace ferry::loop {

// Sets each element of `result` to `value`, cast to the result's type, with the variables of
// `index` (from IndexOver) at that element's position. Every size must be constant. Throws Error
// with the message of a CheckedIndex that fails.
void Evaluate(const Expr& value, const Index& index, const std::map<Buffer, Tensor>& memory,
              Tensor& result);

}  // namespace ferry::loop
