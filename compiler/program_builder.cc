#include "compiler/program_builder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "compiler/codegen/llvm/ptx.h"
#include "compiler/codegen/llvm/shared_object.h"
#include "compiler/codegen/source/glsl.h"
#include "compiler/codegen/source/opencl.h"
#include "compiler/loop/print.h"

namespace ferry {
namespace {

void SetArguments(const FusedKernel& fused, const LoweredKernel& lowered, const Dispatch& dispatch,
                  proto::Launch& launch) {
  const std::vector<loop::Buffer>& buffers = lowered.kernel.buffers;
  const auto position = [&](const loop::Buffer& b) {
    return std::ranges::find(buffers, b) - buffers.begin();
  };
  for (const loop::Buffer& buffer : buffers) launch.add_buffers(fused.StorageOf(buffer));
  launch.add_written(position(fused.output()));
  for (const auto& [buffer, offset, bytes] : dispatch.windows) {
    proto::Window& window = *launch.add_windows();
    window.set_argument(position(buffer));
    window.set_offset(offset);
    window.set_bytes(bytes);
  }
  for (const Size& scalar : lowered.scalars) {
    launch.add_scalars(ToString(scalar.Substitute(dispatch.symbols)));
  }
  for (const std::string& error : lowered.errors) launch.add_errors(error);
  // An empty result needs no tasks, and its other sizes may make no sense.
  launch.set_tasks(ToString(Min(Product(fused.result().shape()), 1) * dispatch.tasks));
  launch.set_scratch_bytes(ToString(Max(lowered.kernel.scratch_bytes, 0)));
}

}  // namespace

void ProgramBuilder::Add(const Node& node, const MemoryPlan& plan, int first_buffer) {
  std::vector<int> storages;
  for (const Value& input : node.inputs)
    storages.push_back(first_buffer + plan.storage_of[input.node().id]);
  storages.push_back(first_buffer + plan.storage_of[node.id]);
  const FusedKernel fused(node, storages);
  limits_.set_origins(node.origins);
  if (!target_.gpu && target_.address_bits == 32) TestAddresses(fused);
  std::vector<ScheduledKernel> kernels = Schedule(fused, target_, schedules_);
  int64_t launches = 0;
  for (const ScheduledKernel& scheduled : kernels) launches += std::ssize(scheduled.dispatches);

  for (ScheduledKernel& scheduled : kernels) {
    LoweredKernel lowered = Lower(std::move(scheduled.kernel), target_);
    if (target_.gpu) TestLimits(fused, lowered);
    const uint32_t kernel = Intern(lowered);
    for (const Dispatch& dispatch : scheduled.dispatches) {
      proto::Launch& launch = *variant_.add_program()->mutable_launch();
      launch.set_kernel(kernel);
      SetArguments(fused, lowered, dispatch, launch);
      for (const std::string& origin : node.origins) launch.add_nodes(origin);
      launch.set_flops(ToString(fused.Flops() / launches));
      launch.set_bytes(ToString(fused.Bytes() / launches));
    }
  }
}

Bytes ProgramBuilder::Finish(const Dump& dump) {
  SetRequirements();
  for (const LoweredKernel& lowered : kernels_) {
    proto::Kernel& kernel = *variant_.add_kernels();
    kernel.set_name(lowered.kernel.name);
    if (target_.gpu) kernel.set_threads(lowered.threads);
    dump.Write(lowered.kernel.name + ".loops", [&] { return ToString(lowered.kernel); });
  }
  const auto report = [&](int done) {
    progress_("compiling kernels", done, variant_.kernels_size());
  };
  if (target_.kind == "vulkan") return CompileShaders(dump, report);
  if (target_.kind == "opencl") return PrintProgram(dump);
  if (target_.kind == "cuda") return CompilePtx(kernels_, target_, dump, report);
  return CompileSharedObject(kernels_, target_, dump, report);
}

uint32_t ProgramBuilder::Intern(const LoweredKernel& lowered) {
  const std::string key = ToString(lowered.kernel) + absl::StrJoin(lowered.errors, "\n");
  const auto [found, is_new] = index_by_text_.try_emplace(key, kernels_.size());
  if (is_new) {
    kernels_.push_back(lowered);
    kernels_.back().kernel.name = absl::StrFormat("k%d_%s", found->second, lowered.kernel.name);
  }
  return found->second;
}

void ProgramBuilder::TestLimits(const FusedKernel& fused, const LoweredKernel& lowered) {
  const GpuTarget& gpu = *target_.gpu;
  if (lowered.uses_float64 && !target_.Has("float64")) {
    Unsupported("the target %s has no float64; convert the model to float32, or use the CPU",
                target_.name);
  }
  uses_float64_ |= lowered.uses_float64;
  if (std::ssize(lowered.kernel.buffers) + (lowered.errors.empty() ? 0 : 1) > gpu.bindings) {
    Bug("%s needs more than %d bindings", lowered.kernel.name, gpu.bindings);
  }
  for (const loop::Buffer& buffer : lowered.kernel.buffers) TestBinding(fused.BytesOf(buffer));
  if (gpu.loop_trips == 0) return;
  const Size trips = MostTrips(lowered.kernel.body);
  limits_.Require(
      {trips, Check::Relation::kAtMost, gpu.loop_trips - 1,
       absl::StrFormat("a thread would loop more than the %d times after which some drivers stop "
                       "it; %s",
                       gpu.loop_trips,
                       trips.constant() ? "use the CPU" : "compile for these sizes with --dim")});
}

// A value that is never stored is still indexed.
void ProgramBuilder::TestAddresses(const FusedKernel& fused) {
  const std::string reason = absl::StrFormat(
      "a tensor of 2 GiB or more is too large for the 32-bit address space of %s; use a 64-bit "
      "system and target",
      target_.name);
  const auto require = [&](const Size& count) {
    limits_.Require({count, Check::Relation::kAtMost, INT32_MAX, reason});
  };
  for (const loop::Buffer& buffer : fused.buffers()) require(fused.BytesOf(buffer));
  for (const auto& node : fused.result().graph().nodes()) require(Product(node->types[0].shape));
}

void ProgramBuilder::TestBinding(const Size& bytes) {
  const GpuTarget& gpu = *target_.gpu;
  if (gpu.has_windows && bytes.constant()) return;
  limits_.Require(
      {bytes, Check::Relation::kAtMost, gpu.binding_bytes,
       absl::StrFormat("a tensor is larger than the %d bytes that the device can bind at once; %s",
                       gpu.binding_bytes,
                       gpu.has_windows ? "compile for these sizes with --dim" : "use the CPU")});
}

void ProgramBuilder::SetRequirements() {
  // So a module with no small integers runs on every device of its level.
  if (std::ranges::none_of(kernels_, &LoweredKernel::uses_words)) {
    std::erase_if(target_.features, [](const std::string& feature) {
      return feature.ends_with("vnni") || feature == "avx512vpopcntdq" || feature == "int8_dot";
    });
  }
  proto::Requirements& needs = *variant_.mutable_requirements();
  needs.set_kind(target_.kind);
  needs.set_architecture(target_.architecture);
  for (const std::string& feature : target_.features) {
    if (feature != "float64" || uses_float64_) needs.add_features(feature);
  }
  if (!target_.gpu) return;
  proto::GpuLimits& limits = *needs.mutable_limits();
  limits.set_workgroup_size(target_.gpu->workgroup_size);
  limits.set_shared_bytes(target_.gpu->shared_bytes);
  limits.set_bindings(target_.gpu->bindings);
  limits.set_binding_bytes(target_.gpu->binding_bytes);
  limits.set_loop_trips(target_.gpu->loop_trips);
}

Bytes ProgramBuilder::CompileShaders(const Dump& dump, const std::function<void(int)>& report) {
  std::string code;
  for (int i = 0; i < variant_.kernels_size(); ++i) {
    report(i);
    std::string source = PrintGlsl(kernels_[i]);
    dump.Write(kernels_[i].kernel.name + ".comp", [&] { return source; });
    std::string shader = CompileGlsl(source);
    dump.Write(kernels_[i].kernel.name + ".spv", [&] { return shader; });
    variant_.mutable_kernels(i)->set_code_offset(code.size());
    variant_.mutable_kernels(i)->set_code_bytes(shader.size());
    code += shader;
  }
  return Bytes::CopyOf(code);
}

Bytes ProgramBuilder::PrintProgram(const Dump& dump) const {
  for (const LoweredKernel& lowered : kernels_) {
    dump.Write(lowered.kernel.name + ".cl", [&] { return PrintOpenCl({&lowered, 1}); });
  }
  return Bytes::CopyOf(PrintOpenCl(kernels_));
}

std::vector<Check> ProgramBuilder::AddLaunches(const Graph& fused, const MemoryPlan& plan,
                                               int first_buffer) {
  limits_ = Graph();
  for (const auto& node : fused.nodes()) {
    if (!node->Is("fused")) continue;
    progress_("generating kernels", node->id, static_cast<int>(fused.nodes().size()));
    try {
      Add(*node, plan, first_buffer);
    } catch (const Error& error) {
      if (node->origins.empty()) throw;
      throw Error(error.code(), absl::StrFormat("node \"%s\": %s", node->origins[0], error.what()));
    }
  }
  return limits_.checks();
}

proto::Check ToProto(const Check& check) {
  proto::Check message;
  message.set_left(ToString(check.left));
  message.set_relation(check.relation == Check::Relation::kEqual ? proto::Check::EQUAL
                                                                 : proto::Check::AT_MOST);
  message.set_right(ToString(check.right));
  message.set_reason(check.reason);
  return message;
}

}  // namespace ferry
