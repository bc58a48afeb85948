// What the passes tell users of each product that is not plain: how it is computed, and why.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/graph/op.h"

namespace ferry {

class LayerNotes {
 public:
  struct Note {
    std::string node, arithmetic, reason;
  };

  // A later note takes the place of an earlier one on the same node of the model.
  void Add(const Node& product, std::string arithmetic, std::string reason = "") {
    // Those before the last are nodes that it has absorbed.
    std::string name = product.origins.empty() ? product.op->name : product.origins.back();
    const auto [found, is_new] = places_.try_emplace(name, notes_.size());
    if (is_new || product.origins.empty()) notes_.emplace_back();
    notes_[product.origins.empty() ? notes_.size() - 1 : found->second] = {
        std::move(name), std::move(arithmetic), std::move(reason)};
  }

  const std::vector<Note>& all() const { return notes_; }

 private:
  std::vector<Note> notes_;
  std::map<std::string, size_t> places_;
};

}  // namespace ferry
