#include "compiler/import.h"

#include <set>
#include <string>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "compiler/graph/specialize.h"
#include "compiler/graph/text.h"
#include "compiler/onnx/importer.h"

namespace ferry {
namespace {

Graph ImportText(const ModelSource& source, const CompileOptions& options) {
  const Graph graph = ParseGraph(source.contents.view(), {.keeps_names = true});
  std::set<std::string> symbols;
  for (const Graph::Port& port : graph.inputs()) {
    for (const Size& size : port.value.shape()) size.CollectSymbols(symbols);
  }
  for (const auto& [name, value] : options.dims) {
    if (!symbols.contains(name)) {
      Fail("the model has no dimension \"%s\"; it has: %s", name,
           symbols.empty() ? "none" : absl::StrJoin(symbols, ", "));
    }
  }
  return Specialize(graph, options.dims, options.fixed_inputs);
}

}  // namespace

Graph Import(const ModelSource& source, const CompileOptions& options) {
  if (LooksLikeGraphText(source.contents.view())) return ImportText(source, options);
  return ImportOnnx(source, options.dims, options.fixed_inputs, options.taps);
}

}  // namespace ferry
