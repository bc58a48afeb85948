#include "compiler/module_builder.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/hash.h"
#include "compiler/codegen/llvm/shared_object.h"
#include "compiler/loop/print.h"
#include "compiler/schedule/cpu/generators.h"

namespace ferry {
namespace {

// A weight this large is a blob of its own, so that modules which share it send and store it once.
// Smaller ones are pooled, to keep the count of blobs down.
constexpr size_t kOwnBlobBytes = 256 << 10;

void SetSignature(const Graph::Port& port, proto::TensorSignature& signature) {
  signature.set_name(port.name);
  signature.set_dtype(Name(port.value.dtype()));
  for (const Size& size : port.value.shape()) signature.add_shape(ToString(size));
}

// The distinct kernels of one variant.
class KernelTable {
 public:
  // Returns the kernel's index.
  uint32_t Add(LoweredKernel lowered) {
    const std::string key = ToString(lowered.kernel) + absl::StrJoin(lowered.errors, "\n");
    const auto [found, is_new] = index_by_text_.try_emplace(key, kernels_.size());
    if (is_new) {
      lowered.kernel.name = absl::StrFormat("k%d_%s", kernels_.size(), lowered.kernel.name);
      kernels_.push_back(std::move(lowered));
    }
    return found->second;
  }

  const std::vector<LoweredKernel>& kernels() const { return kernels_; }

 private:
  std::vector<LoweredKernel> kernels_;
  std::unordered_map<std::string, uint32_t> index_by_text_;
};

proto::Launch MakeLaunch(const Node& node, const MemoryPlan& plan, const Target& target,
                         KernelTable& table) {
  proto::Launch launch;
  int in_place = -1;
  for (const Value& input : node.inputs) {
    const int storage = plan.storage_of[input.node().id];
    if (storage == plan.storage_of[node.id]) in_place = launch.buffers_size();
    launch.add_buffers(storage);
  }
  if (in_place < 0) launch.add_buffers(plan.storage_of[node.id]);

  const FusedKernel fused(node, in_place);
  LoweredKernel lowered = Lower(cpu::Generate(fused, target), target);
  for (const Size& scalar : lowered.scalars) launch.add_scalars(ToString(scalar));
  for (const std::string& error : lowered.errors) launch.add_errors(error);
  for (const std::string& origin : node.origins) launch.add_nodes(origin);
  // An empty result needs no tasks, and its other sizes may make no sense.
  const Size any = Min(Product(node.types[0].shape), 1);
  launch.set_tasks(ToString(any * ExtentOf(lowered.kernel.task)));
  launch.set_scratch_bytes("0");
  launch.set_flops(ToString(fused.Flops()));
  launch.set_bytes(ToString(fused.Bytes()));
  launch.set_kernel(table.Add(std::move(lowered)));
  return launch;
}

}  // namespace

void ModuleBuilder::AddVariant(const Graph& fused, const Target& target, const Dump& dump,
                               const Progress& progress) {
  if (module_.manifest.variants().empty()) AddSignature(fused);
  proto::Variant& variant = *module_.manifest.add_variants();
  variant.set_target(target.name);
  proto::Requirements& requirements = *variant.mutable_requirements();
  requirements.set_kind(target.kind);
  requirements.set_architecture(target.architecture);
  for (const std::string& feature : target.features) requirements.add_features(feature);

  const MemoryPlan plan = PlanMemory(fused);
  AddBuffers(fused, plan, variant);
  KernelTable table;
  for (const auto& node : fused.nodes()) {
    if (!node->Is("fused")) continue;
    progress("generating kernels", node->id, static_cast<int>(fused.nodes().size()));
    *variant.add_program()->mutable_launch() = MakeLaunch(*node, plan, target, table);
  }
  for (const LoweredKernel& lowered : table.kernels()) {
    variant.add_kernels()->set_name(lowered.kernel.name);
    dump.Write(lowered.kernel.name + ".loops", [&] { return ToString(lowered.kernel); });
  }
  variant.set_code_blob(AddBlob(CompileSharedObject(table.kernels(), target, dump, [&](int done) {
    progress("compiling kernels", done, variant.kernels_size());
  })));
}

Module ModuleBuilder::Finish(proto::BuildInfo build) && {
  *module_.manifest.mutable_build() = std::move(build);
  return std::move(module_);
}

void ModuleBuilder::AddSignature(const Graph& graph) {
  proto::Manifest& manifest = module_.manifest;
  for (const Graph::Port& port : graph.inputs()) SetSignature(port, *manifest.add_inputs());
  for (const Graph::Port& port : graph.outputs()) SetSignature(port, *manifest.add_outputs());
  for (const Check& check : graph.checks()) {
    proto::Check& entry = *manifest.add_checks();
    entry.set_left(ToString(check.left));
    entry.set_relation(check.relation == Check::Relation::kEqual ? proto::Check::EQUAL
                                                                 : proto::Check::AT_MOST);
    entry.set_right(ToString(check.right));
    entry.set_reason(check.reason);
  }
}

void ModuleBuilder::AddBuffers(const Graph& graph, const MemoryPlan& plan,
                               proto::Variant& variant) {
  std::string pool;
  std::vector<proto::Buffer::Constant*> pooled;
  for (const auto& [first, output] : plan.storages) {
    proto::Buffer& buffer = *variant.add_buffers();
    buffer.set_bytes(ToString(Product(first.shape()) * ByteWidth(first.dtype())));
    const Tensor* constant = first.constant();
    if (output) {
      buffer.set_output(*output);
    } else if (first.node().Is("input")) {
      const auto port = std::ranges::find(graph.inputs(), first, &Graph::Port::value);
      buffer.set_input(port - graph.inputs().begin());
    } else if (constant == nullptr) {
      buffer.mutable_temporary();
    } else if (constant->bytes().size() >= kOwnBlobBytes) {
      buffer.mutable_constant()->set_blob(AddBlob(constant->bytes()));
    } else {
      pool.append(-pool.size() % Bytes::kAlignment, '\0');
      pooled.push_back(buffer.mutable_constant());
      pooled.back()->set_offset(pool.size());
      pool += constant->bytes().view();
    }
  }
  if (pooled.empty()) return;
  const uint32_t blob = AddBlob(Bytes::CopyOf(pool));
  for (proto::Buffer::Constant* constant : pooled) constant->set_blob(blob);
}

uint32_t ModuleBuilder::AddBlob(const Bytes& contents) {
  const auto [found, is_new] =
      blob_by_hash_.try_emplace(Sha256(contents.view()), module_.blobs.size());
  if (is_new) {
    proto::BlobInfo& info = *module_.manifest.add_blobs();
    info.set_hash(found->first);
    info.set_bytes(contents.size());
    const bool aligned = reinterpret_cast<uintptr_t>(contents.data()) % Bytes::kAlignment == 0;
    module_.blobs.push_back(aligned ? contents : Bytes::CopyOf(contents.view()));
  }
  return found->second;
}

}  // namespace ferry
