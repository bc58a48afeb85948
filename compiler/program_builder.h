// Turns the kernels of fused graphs into a variant's program and code.

#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/bytes.h"
#include "compiler/codegen/lower.h"
#include "compiler/dump.h"
#include "compiler/passes/pipeline.h"
#include "compiler/passes/plan_memory.h"
#include "compiler/schedule/schedule.h"
#include "compiler/target/target.h"
#include "proto/module.pb.h"

namespace ferry {

class ProgramBuilder {
 public:
  ProgramBuilder(const Target& target, Schedules schedules, const Progress& progress,
                 proto::Variant& variant)
      : target_(target), schedules_(schedules), progress_(progress), variant_(variant) {}

  // Adds the launches of a graph, whose storages are the variant's buffers from `first_buffer` on.
  // Returns what the target needs of the graph's symbols.
  std::vector<Check> AddLaunches(const Graph& fused, const MemoryPlan& plan, int first_buffer);

  // Fills in the variant's kernels and requirements, and returns its code.
  Bytes Finish(const Dump& dump);

 private:
  void Add(const Node& node, const MemoryPlan& plan, int first_buffer);
  // Returns the kernel's index. Equal kernels are kept once.
  uint32_t Intern(const LoweredKernel& lowered);
  void TestLimits(const FusedKernel& fused, const LoweredKernel& lowered);
  void TestAddresses(const FusedKernel& fused);
  void TestBinding(const Size& bytes);
  void SetRequirements();
  Bytes CompileShaders(const Dump& dump, const std::function<void(int)>& report);
  Bytes PrintProgram(const Dump& dump) const;

  Target target_;
  Schedules schedules_;
  const Progress& progress_;
  proto::Variant& variant_;
  std::vector<LoweredKernel> kernels_;
  std::unordered_map<std::string, uint32_t> index_by_text_;
  // Holds only checks: those that keep the kernels within the target's limits.
  Graph limits_;
  bool uses_float64_ = false;
};

proto::Check ToProto(const Check& check);

}  // namespace ferry
