#include "compiler/compile.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/hash.h"
#include "common/status.h"
#include "common/version.h"
#include "compiler/graph/text.h"
#include "compiler/import.h"
#include "compiler/module_builder.h"
#include "compiler/onnx/importer.h"
#include "compiler/passes/pipeline.h"

namespace ferry {
namespace {

// Devices may share a target's name, and yet be unable to run each other's code.
std::string Demands(const Target& target) {
  if (!target.gpu) return target.name + " " + absl::StrJoin(target.features, ",");
  const GpuTarget& gpu = *target.gpu;
  return absl::StrFormat("%s %s %d %d %d %d %d", target.name, absl::StrJoin(target.features, ","),
                         gpu.workgroup_size, gpu.shared_bytes, gpu.bindings, gpu.binding_bytes,
                         gpu.loop_trips);
}

// Each once, and those that need the most of a device first.
std::vector<Target> BestFirst(std::vector<Target> targets) {
  std::ranges::stable_sort(targets, std::greater<>(), [](const Target& t) {
    return std::pair(t.features.size(), t.gpu ? t.gpu->compute_capability : 0);
  });
  std::set<std::string> seen;
  std::erase_if(targets,
                [&](const Target& target) { return !seen.insert(Demands(target)).second; });
  return targets;
}

proto::BuildInfo Describe(const ModelSource& source, const CompileOptions& options) {
  proto::BuildInfo build;
  build.set_compiler_version(Version());
  build.set_source_hash(Sha256(source.contents.view()));
  for (const Target& target : options.targets) {
    build.add_options("target=" + target.name);
    if (target.tuning.empty()) continue;
    build.add_options("tuning=" +
                      Sha256(absl::StrJoin(target.tuning, "\n", absl::PairFormatter(":"))));
  }
  if (options.precision == Precision::kFloat16) build.add_options("precision=fp16");
  for (const std::string& option : source.derivation) build.add_options(option);
  for (const auto& [name, value] : options.dims) {
    build.add_options(absl::StrFormat("dim=%s=%d", name, value));
  }
  for (const auto& [name, tensor] : options.fixed_inputs) build.add_options("fixed_input=" + name);
  for (const std::string& tap : options.taps) build.add_options("tap=" + tap);
  return build;
}

Module CompileOrThrow(const ModelSource& source, const CompileOptions& options) {
  if (options.targets.empty()) Fail("there is no target to compile for");
  const Progress progress = options.on_progress ? options.on_progress : [](auto&&...) {};
  const std::vector<Target> targets = BestFirst(options.targets);
  const Dump everything(options.dump_directory);
  ModuleBuilder builder;
  for (const Target& target : targets) {
    const Dump dump = targets.size() == 1 ? everything : everything.Within(target.name);
    // Importing afresh for each target lets the passes free the weights as they replace them.
    progress("importing", 0, 1);
    LayerNotes notes;
    const auto to_kernels = [&](Graph graph, const Dump& own) {
      return RunPasses(std::move(graph), target, options.precision, own, progress, /*narrows=*/true,
                       &notes);
    };
    builder.AddVariant(Import(source, options), to_kernels, target, dump, progress);
    builder.AddNotes(notes);
  }
  return std::move(builder).Finish(Describe(source, options));
}

ModelInterface InterfaceOf(const Graph& graph) {
  ModelInterface interface;
  for (const auto& [name, value] : graph.inputs()) {
    interface.inputs.push_back(
        {name, value.dtype(), value.shape(), /*needs_value=*/false, graph.DefaultOf(name)});
  }
  for (const auto& [name, value] : graph.outputs()) {
    interface.outputs.push_back({name, value.dtype(), value.shape()});
  }
  return interface;
}

}  // namespace

absl::StatusOr<ModelInterface> ReadInterface(const ModelSource& source) {
  return Catch([&] {
    const std::string_view text = source.contents.view();
    return LooksLikeGraphText(text) ? InterfaceOf(ParseGraph(text)) : ReadOnnxInterface(source);
  });
}

absl::StatusOr<Module> Compile(const ModelSource& source, const CompileOptions& options) {
  return Catch([&] { return CompileOrThrow(source, options); });
}

}  // namespace ferry
