// The text form of graphs, `.fg`. docs/graph-text.md gives its grammar.

#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "compiler/graph/graph.h"

namespace ferry {

inline constexpr int kGraphTextVersion = 1;

struct PrintOptions {
  // Leaves out the contents of constants with more elements than this; -1 keeps all. Text with
  // any left out is for reading, and does not parse.
  int64_t max_constant_elements = -1;
  bool origins = true;
};

std::string ToString(const Graph& graph, const PrintOptions& options = {});
std::string AttrText(const Attr& attr);

// Whether a file's contents are meant as this form.
bool LooksLikeGraphText(std::string_view contents);

struct ParseOptions {
  // The name of a value, unless it is a number, also names a constant or a node that has no name.
  bool keeps_names = false;
  // Told the name of each value that is not inside a region.
  std::function<void(const std::string& name, Value value)> on_value;
};

// Throws Error, with the line and column. Printing the result gives text that parses to the same.
Graph ParseGraph(std::string_view text, const ParseOptions& options = {});

}  // namespace ferry
