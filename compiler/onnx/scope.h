// A graph that is being imported into: the model's own, or a branch or a loop's body within it.

#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "compiler/graph/graph.h"
#include "compiler/onnx/known_values.h"

namespace ferry::onnx_import {

class Scope {
 public:
  explicit Scope(Scope* outer = nullptr);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  Graph& graph() { return graph_; }
  KnownValues& known() { return known_; }

  // A value of this scope or of one around it, as a value of this one. What needs no data, such as
  // a weight, is made afresh, and anything else becomes an input.
  Value Capture(Value value);
  // What those inputs stand for, in the scope around this one.
  const Values& captured() const { return captured_; }
  // The number of the trip of each loop that this lies in, to be captured.
  Values& trips() { return trips_; }

  // A sequence is a list of tensors that is known when compiling. It is passed around as a value
  // that stands for it, which no node may read.
  Value AddSequence(Values elements);
  // The elements, which are yet to be captured. Null for a tensor.
  const Values* SequenceOf(Value value) const;
  bool HasSequence(const Values& values) const;

  // A symbol for a size that the run finds.
  Size NewSymbol();
  // Whether a size has a symbol that was made since this scope began, and so has no value outside.
  bool Owns(const Size& size) const;

  // An element of a small integer tensor, if it is known as a size.
  std::optional<Size> KnownSize(Value value, int64_t index = 0);
  // The same in any case: if need be the run finds it, and fails if it is negative.
  Size SizeFrom(Value value, int64_t index = 0);
  // Applies a routine that finds a "count".
  Values Count(std::string_view routine, const Values& inputs, Attrs attrs = {});

  // Counts trips of a loop that are to be written out, and gives those of the whole model so far.
  int64_t AddUnrolledTrips(int64_t trips) { return root_->unrolled_trips_ += trips; }

  // Records that a branch was chosen for sizes that are not known, so that a later error may be due
  // to the choice.
  void NoteGuess() { root_->has_guessed_ = true; }
  bool has_guessed() const { return has_guessed_; }

  // The graph, with no dead nodes.
  Graph Finish() &&;
  // The same for a region, with these outputs.
  Graph Finish(const Values& outputs) &&;

 private:
  Value Remake(Value outer_value);

  Scope* outer_;
  Scope* root_;
  int64_t symbols_ = 0;         // How many have been made; counted by the root alone.
  int64_t unrolled_trips_ = 0;  // Likewise.
  int64_t first_symbol_;
  bool has_guessed_ = false;
  Graph graph_;
  KnownValues known_{graph_};
  Values captured_, trips_;
  std::map<Value, Value> from_outer_;
  std::map<Value, Values> sequences_;
  std::map<KnownValues::Place, Size> found_;
};

}  // namespace ferry::onnx_import
