#include "compiler/onnx/scope.h"

#include <algorithm>
#include <set>
#include <string>

#include "common/routines.h"
#include "compiler/onnx/expand.h"
#include "compiler/ops/registry.h"

namespace ferry::onnx_import {

Scope::Scope(Scope* outer)
    : outer_(outer), root_(outer != nullptr ? outer->root_ : this), first_symbol_(root_->symbols_) {
  if (outer == nullptr) return;
  graph_.set_origins(outer->graph_.origins());
  trips_ = outer->trips_;
}

Value Scope::Capture(Value value) {
  if (!value || &value.graph() == &graph_) return value;
  const Value outside = outer_->Capture(value);
  if (from_outer_.contains(outside)) return from_outer_.at(outside);
  if (const Values* elements = outer_->SequenceOf(outside))
    return from_outer_[outside] = AddSequence(*elements);
  if (outer_->known_.NeedsNoData(outside)) return Remake(outside);
  captured_.push_back(outside);
  return from_outer_[outside] =
             graph_.AddInput(absl::StrFormat("outer_%d", captured_.size()), outside.type());
}

Value Scope::Remake(Value outer_value) {
  std::map<int, const Node*> missing;
  for (Values stack = {outer_value}; !stack.empty();) {
    const Value value = stack.back();
    stack.pop_back();
    if (!value || from_outer_.contains(value) ||
        !missing.emplace(value.node().id, &value.node()).second)
      continue;
    stack.insert(stack.end(), value.node().inputs.begin(), value.node().inputs.end());
  }
  for (const auto& [id, node] : missing) {
    Values inputs = node->inputs;
    for (Value& input : inputs) input = input ? from_outer_.at(input) : input;
    for (const Value& result : graph_.AddCopy(*node, inputs).results()) {
      from_outer_[node->result(result.index())] = result;
    }
  }
  return from_outer_.at(outer_value);
}

Value Scope::AddSequence(Values elements) {
  const Value stand_in = graph_.AddConstant(Tensor());
  sequences_[stand_in] = std::move(elements);
  return stand_in;
}

const Values* Scope::SequenceOf(Value value) const {
  const auto found = sequences_.find(value);
  return found == sequences_.end() ? nullptr : &found->second;
}

bool Scope::HasSequence(const Values& values) const {
  return std::ranges::any_of(values, [&](Value value) { return sequences_.contains(value); });
}

Size Scope::NewSymbol() { return Size::Symbol(kFoundPrefix + std::to_string(root_->symbols_++)); }

bool Scope::Owns(const Size& size) const {
  std::set<std::string> symbols;
  size.CollectSymbols(symbols);
  return std::ranges::any_of(symbols, [&](const std::string& name) {
    return name.starts_with(kFoundPrefix) && std::stoll(name.substr(1)) >= first_symbol_;
  });
}

std::optional<Size> Scope::KnownSize(Value value, int64_t index) {
  const KnownValues::Place source = known_.Trace({value, index});
  if (found_.contains(source)) return found_.at(source);
  return known_.Element(source);
}

Size Scope::SizeFrom(Value value, int64_t index) {
  if (const std::optional<Size> size = KnownSize(value, index)) return *size;
  const KnownValues::Place source = known_.Trace({value, index});
  return found_[source] = Count("extent", {Int64(Pick(source.first, source.second))})[0].shape()[0];
}

Values Scope::Count(std::string_view routine, const Values& inputs, Attrs attrs) {
  const bool is_constant =
      std::ranges::all_of(inputs, [&](Value input) { return known_.IsConstant(input); });
  attrs["count"] = is_constant ? 0 : NewSymbol();
  const Node& node = graph_.AddNode(GetOp(routine), inputs, std::move(attrs));
  if (!is_constant) return node.results();

  std::vector<Tensor> tensors;
  for (const Value& input : inputs) tensors.push_back(known_.Constant(input).value());
  Values results;
  for (const Tensor& result : RunRoutine(routine, tensors, RoutineParameters(node))) {
    results.push_back(graph_.AddConstant(result));
  }
  return results;
}

Graph Scope::Finish() && {
  graph_.CommitChecks();
  graph_.RemoveDeadNodes();
  graph_.set_origins({});
  return std::move(graph_);
}

Graph Scope::Finish(const Values& outputs) && {
  for (const Value& value : outputs)
    graph_.AddOutput(std::to_string(graph_.outputs().size()), value);
  return std::move(*this).Finish();
}

}  // namespace ferry::onnx_import
