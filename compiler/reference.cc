#include "compiler/reference.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/status.h"
#include "compiler/graph/verifier.h"
#include "compiler/import.h"
#include "compiler/module_builder.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipeline.h"

namespace ferry {
namespace {

Progress ProgressOf(const CompileOptions& options) {
  return options.on_progress ? options.on_progress : [](auto&&...) {};
}

// A copy with only the first `count` outputs.
Graph WithFirstOutputs(const Graph& old, size_t count) {
  Graph graph;
  Values copies(old.nodes().size());
  for (const Check& check : old.checks()) graph.Require(check);
  for (const auto& [name, value] : old.inputs()) {
    copies[value.node().id] = graph.AddInput(name, value.type(), old.DefaultOf(name));
  }
  for (const auto& node : old.nodes()) {
    if (node->Is("input")) continue;
    Values inputs = node->inputs;
    for (Value& input : inputs) input = copies[input.node().id];
    graph.set_origins(node->origins);
    copies[node->id] = graph.AddCopy(*node, inputs).result();
  }
  graph.set_origins({});
  for (const auto& [name, value] : std::span(old.outputs()).first(count)) {
    graph.AddOutput(name, copies[value.node().id]);
  }
  graph.RemoveDeadNodes();
  return graph;
}

// An output never fuses with what reads it, so for the time of fusing every value is one.
Graph Unfused(const Graph& model, const Target& host) {
  Verify(model);
  Graph graph = RunDefiningPasses(model.Clone());
  for (const auto& node : graph.nodes()) {
    if (!node->Is("input") && !node->Is("constant")) graph.AddOutput("", node->result());
  }
  return WithFirstOutputs(Fuse(graph, host), model.outputs().size());
}

// Makes an output of each kernel's result that is not one yet.
void ExposeKernels(Graph& fused) {
  std::set<const Node*> exposed;
  for (const Graph::Port& port : fused.outputs()) {
    const Node* stored = &port.value.node();
    while (stored->Is("reshape")) stored = &stored->inputs[0].node();
    exposed.insert(stored);
  }
  for (const auto& node : fused.nodes()) {
    if (node->Is("fused") && !exposed.contains(node.get())) {
      fused.AddOutput("kernel " + std::to_string(node->id), node->result());
    }
  }
}

// A kernel may take several launches.
std::vector<Probe::Kernel> KernelsOf(const proto::Variant& variant) {
  std::vector<Probe::Kernel> kernels;
  for (const proto::Step& step : variant.program()) {
    const proto::Launch& launch = step.launch();
    const uint32_t output = variant.buffers(launch.buffers(launch.written(0))).output();
    if (!kernels.empty() && kernels.back().output == output) continue;
    // The number in front is not that of the real module, whose kernels share more code.
    const std::string& name = variant.kernels(launch.kernel()).name();
    kernels.push_back(
        {name.substr(name.find('_') + 1), {launch.nodes().begin(), launch.nodes().end()}, output});
  }
  return kernels;
}

bool HasFloat16(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const auto& node) {
    return node->types[0].dtype == DType::kFloat16 && !node->Is("constant") && !node->Is("input");
  });
}

}  // namespace

Reference CompileReference(const ModelSource& source, const CompileOptions& options) {
  const Target host = OrThrow(ParseTarget("host"));
  bool has_float16 = false;
  const auto to_kernels = [&](const Graph& graph, const Dump&) {
    has_float16 = has_float16 || HasFloat16(graph);
    return Unfused(graph, host);
  };
  ModuleBuilder builder(Schedules::kDefault);
  builder.AddVariant(Import(source, options), to_kernels, host, Dump(""), ProgressOf(options));
  return {std::move(builder).Finish({}), has_float16};
}

ProbeCompiler::ProbeCompiler(const ModelSource& source, CompileOptions options)
    : options_(std::move(options)) {
  Graph graph = Import(source, options_);
  has_control_ = NeedsControl(graph);
  if (has_control_) {
    segments_ = SplitAtControl(graph);
  } else {
    segments_.graphs.push_back(std::move(graph));
  }
}

Probe ProbeCompiler::Compile(uint32_t segment, Form form) const {
  const Target host = OrThrow(ParseTarget("host"));
  const Target& device = options_.targets.at(0);
  const Progress progress = ProgressOf(options_);
  const bool real = form == Form::kReal;
  const auto to_kernels = [&](Graph graph, const Dump& dump) {
    Graph fused = form == Form::kReference ? Unfused(graph, host)
                                           : RunPasses(std::move(graph), device, options_.precision,
                                                       dump, progress, /*narrows=*/real);
    ExposeKernels(fused);
    return real ? std::move(fused) : Unchain(fused);
  };
  const Graph& graph = segments_.graphs.at(segment);
  ModuleBuilder builder(real ? Schedules::kFastest : Schedules::kDefault);
  builder.AddVariant(graph.Clone(), to_kernels, real ? device : host, Dump(""), progress);
  Probe probe{std::move(builder).Finish({}), graph.outputs().size()};
  probe.kernels = KernelsOf(probe.module.manifest.variants(0));
  return probe;
}

}  // namespace ferry
