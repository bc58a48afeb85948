#include "compiler/module_builder.h"

#include <algorithm>
#include <utility>

#include "common/hash.h"
#include "common/status.h"
#include "compiler/graph/text.h"
#include "compiler/graph/verifier.h"
#include "compiler/passes/split_at_control.h"
#include "compiler/program_builder.h"

namespace ferry {
namespace {

// A weight this large is a blob of its own, so that modules which share it send and store it once.
// Smaller ones are pooled, to keep the count of blobs down.
constexpr size_t kOwnBlobBytes = 256 << 10;

void Describe(const Graph::Port& port, proto::TensorSignature& signature) {
  signature.set_name(port.name);
  signature.set_dtype(Name(port.value.dtype()));
  for (const Size& size : port.value.shape()) signature.add_shape(ToString(size));
}

// A device copies them into one run of memory.
void RequireAddressableWeights(const proto::Variant& variant, const Target& target) {
  int64_t bytes = 0;
  for (const proto::Buffer& buffer : variant.buffers()) {
    if (buffer.has_constant()) bytes += ParseSize(buffer.bytes()).offset();
  }
  if (bytes <= INT32_MAX) return;
  Unsupported(
      "the weights take %d bytes, too many for the 32-bit address space of %s; use a 64-bit system "
      "and target, or --precision fp16",
      bytes, target.name);
}

}  // namespace

void ModuleBuilder::AddVariant(Graph graph, const ToKernels& to_kernels, const Target& target,
                               const Dump& dump, const Progress& progress) {
  std::vector<Graph> fused;
  if (!NeedsControl(graph)) {
    fused.push_back(to_kernels(std::move(graph), dump));
    SetSignature(fused[0], /*has_control=*/false);
    return AddProgram(fused, std::nullopt, target, dump, progress);
  }
  Verify(graph);
  dump.Write("imported.fg", [&] { return ToString(graph, {.max_constant_elements = 64}); });
  SetSignature(graph, /*has_control=*/true);
  Segments segments = SplitAtControl(std::exchange(graph, {}));
  for (Graph& segment : segments.graphs) {
    const Dump own = dump.Within(absl::StrFormat("segment_%d", fused.size()));
    fused.push_back(to_kernels(std::move(segment), own));
  }
  AddProgram(fused, segments.control, target, dump, progress);
}

void ModuleBuilder::AddProgram(const std::vector<Graph>& fused,
                               const std::optional<proto::Control>& control, const Target& target,
                               const Dump& dump, const Progress& progress) {
  proto::Variant& variant = *module_.manifest.add_variants();
  variant.set_target(target.name);
  ProgramBuilder program(target, schedules_, progress, variant);
  for (const Graph& graph : fused) {
    const int first_buffer = variant.buffers_size();
    const int first_launch = variant.program_size();
    const MemoryPlan plan = PlanMemory(graph);
    AddBuffers(graph, plan, variant);
    if (target.address_bits == 32) RequireAddressableWeights(variant, target);
    const std::vector<Check> limits = program.AddLaunches(graph, plan, first_buffer);
    if (!control) {
      for (const Check& check : limits) *variant.add_checks() = ToProto(check);
      continue;
    }
    proto::Segment& segment = *variant.add_segments();
    segment.set_buffers(variant.buffers_size() - first_buffer);
    segment.set_launches(variant.program_size() - first_launch);
    for (const Graph::Port& port : graph.inputs()) Describe(port, *segment.add_inputs());
    for (const Graph::Port& port : graph.outputs()) Describe(port, *segment.add_outputs());
    for (const Check& check : graph.checks()) *segment.add_checks() = ToProto(check);
    // A caller that sees one of the variant's own fail can still compile for the exact sizes.
    for (const Check& check : limits)
      *(IsTestedFirst(check) ? variant.add_checks() : segment.add_checks()) = ToProto(check);
  }
  if (control) *variant.add_program()->mutable_control() = *control;
  variant.set_code_blob(AddBlob(program.Finish(dump)));
}

void ModuleBuilder::AddNotes(const LayerNotes& notes) {
  for (const auto& [node, arithmetic, reason] : notes.all()) {
    proto::Layer& layer = *module_.manifest.mutable_variants()->rbegin()->add_layers();
    layer.set_node(node);
    layer.set_arithmetic(arithmetic);
    layer.set_reason(reason);
  }
}

Module ModuleBuilder::Finish(proto::BuildInfo build) && {
  PoolSmallWeights();
  *module_.manifest.mutable_build() = std::move(build);
  return std::move(module_);
}

void ModuleBuilder::SetSignature(const Graph& graph, bool has_control) {
  proto::Manifest& manifest = module_.manifest;
  if (!manifest.variants().empty()) return;
  for (const Graph::Port& port : graph.inputs()) {
    proto::TensorSignature& input = *manifest.add_inputs();
    Describe(port, input);
    if (const auto value = graph.DefaultOf(port.name))
      input.set_default_blob(AddBlob(value->bytes()));
  }
  for (const Graph::Port& port : graph.outputs()) Describe(port, *manifest.add_outputs());
  for (const Check& check : graph.checks()) {
    if (!has_control || IsTestedFirst(check)) *manifest.add_checks() = ToProto(check);
  }
}

void ModuleBuilder::AddBuffers(const Graph& graph, const MemoryPlan& plan,
                               proto::Variant& variant) {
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
      const auto [found, is_new] = small_weight_by_hash_.try_emplace(
          Sha256(constant->bytes().view()), small_weights_.size());
      if (is_new) small_weights_.push_back({constant->bytes()});
      small_weights_[found->second].variants.insert(&variant);
      small_weights_[found->second].uses.push_back(buffer.mutable_constant());
    }
  }
}

// There is a pool for each set of variants, so each weight is stored once, and a device is sent no
// weight that it does not use.
void ModuleBuilder::PoolSmallWeights() {
  for (auto first = small_weights_.begin(); first != small_weights_.end();) {
    const std::set<const proto::Variant*> variants = first->variants;
    const auto last = std::stable_partition(
        first, small_weights_.end(), [&](const auto& other) { return other.variants == variants; });
    std::string pool;
    std::vector<proto::Buffer::Constant*> uses;
    for (; first != last; ++first) {
      pool.append(-pool.size() % Bytes::kAlignment, '\0');
      for (proto::Buffer::Constant* use : first->uses)
        uses.emplace_back(use)->set_offset(pool.size());
      pool += first->contents.view();
    }
    const uint32_t blob = AddBlob(Bytes::CopyOf(pool));
    for (proto::Buffer::Constant* use : uses) use->set_blob(blob);
  }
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
