// Puts a module together from the graphs that the passes made for each target.

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/module.h"
#include "compiler/dump.h"
#include "compiler/graph/graph.h"
#include "compiler/passes/pipeline.h"
#include "compiler/passes/plan_memory.h"
#include "compiler/schedule/schedule.h"
#include "compiler/target/target.h"

namespace ferry {

class ModuleBuilder {
 public:
  // Takes a graph with no control to one of kernels, as RunPasses() does.
  using ToKernels = std::function<Graph(Graph, const Dump&)>;

  explicit ModuleBuilder(Schedules schedules = Schedules::kFastest) : schedules_(schedules) {}

  // Compiles the model's graph for one more target. Add the best target first.
  void AddVariant(Graph graph, const ToKernels& to_kernels, const Target& target, const Dump& dump,
                  const Progress& progress);

  // To the last variant.
  void AddNotes(const LayerNotes& notes);

  Module Finish(proto::BuildInfo build) &&;

 private:
  // Takes the inputs, outputs and checks of the model. After the first variant it does nothing.
  void SetSignature(const Graph& graph, bool has_control);
  // Generates and compiles the kernels of one graph, or of the segments of a control.
  void AddProgram(const std::vector<Graph>& fused, const std::optional<proto::Control>& control,
                  const Target& target, const Dump& dump, const Progress& progress);
  void AddBuffers(const Graph& graph, const MemoryPlan& plan, proto::Variant& variant);
  // Returns the blob's index. Equal blobs are stored once.
  uint32_t AddBlob(const Bytes& contents);
  void PoolSmallWeights();

  // A weight that is too small to be a blob of its own.
  struct SmallWeight {
    Bytes contents;
    std::set<const proto::Variant*> variants;
    std::vector<proto::Buffer::Constant*> uses;
  };

  Schedules schedules_;
  Module module_;
  // In the order of their first uses.
  std::vector<SmallWeight> small_weights_;
  std::map<std::string, size_t> small_weight_by_hash_;
  std::map<std::string, uint32_t> blob_by_hash_;
};

}  // namespace ferry
