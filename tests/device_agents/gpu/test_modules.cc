#include "tests/device_agents/gpu/test_modules.h"

#include <utility>

#include "common/file.h"
#include "common/hash.h"
#include "common/status.h"

namespace ferry::gpu_test {

ModuleBuilder::ModuleBuilder(std::string kind) : kind_(std::move(kind)) {
  manifest_.add_inputs()->set_name("x");
  manifest_.add_outputs()->set_name("y");
  for (proto::TensorSignature* tensor :
       {manifest_.mutable_inputs(0), manifest_.mutable_outputs(0)}) {
    tensor->set_dtype("int32");
    tensor->add_shape("n");
  }
  manifest_.add_variants()->set_target(kind_);
  variant().mutable_requirements()->set_kind(kind_);
  variant().mutable_requirements()->mutable_limits()->set_loop_trips(1);
  proto::Buffer buffer;
  buffer.set_input(0);
  AddBuffer(buffer, "4*n");
  buffer.set_output(0);
  AddBuffer(buffer, "4*n");
}

uint32_t ModuleBuilder::Constant(const std::vector<int32_t>& values) {
  weights_.append(-weights_.size() % Bytes::kAlignment, '\0');
  proto::Buffer buffer;
  buffer.mutable_constant()->set_blob(1);
  buffer.mutable_constant()->set_offset(weights_.size());
  weights_.append(reinterpret_cast<const char*>(values.data()), 4 * values.size());
  return AddBuffer(buffer, std::to_string(4 * values.size()));
}

uint32_t ModuleBuilder::Temporary(const std::string& bytes) {
  proto::Buffer buffer;
  buffer.mutable_temporary();
  return AddBuffer(buffer, bytes);
}

void ModuleBuilder::AddKernel(const std::string& name) {
  proto::Kernel& kernel = *variant().add_kernels();
  kernel.set_name(name);
  kernel.set_threads(name == "increment" ? 1 : 64);
  if (kind_ == "vulkan") {
    const Bytes shader = OrThrow(MapFile(FERRY_TEST_SHADERS "/" + name + ".spv"));
    kernel.set_code_offset(code_.size());
    kernel.set_code_bytes(shader.size());
    code_ += shader.view();
  } else {
    const char* extension = kind_ == "cuda" ? ".ptx" : ".cl";
    code_ = OrThrow(MapFile(FERRY_TEST_SOURCES "/" + kind_ + "/test_kernels" + extension)).view();
  }
}

uint32_t ModuleBuilder::AddBuffer(const proto::Buffer& buffer, const std::string& bytes) {
  (*variant().add_buffers() = buffer).set_bytes(bytes);
  return variant().buffers_size() - 1;
}

proto::Launch& ModuleBuilder::Launch(const std::string& kernel,
                                     const std::vector<uint32_t>& buffers, int64_t size) {
  if (kernels_.try_emplace(kernel, kernels_.size()).second) AddKernel(kernel);
  proto::Launch& launch = *variant().add_program()->mutable_launch();
  launch.set_kernel(kernels_[kernel]);
  launch.mutable_buffers()->Add(buffers.begin(), buffers.end());
  launch.add_written(1);
  launch.add_scalars("n");
  launch.add_scalars(std::to_string(size));
  launch.set_tasks(kernel == "increment" ? "n" : "(n + 63)/64");
  launch.add_nodes(kernel);
  if (kernel == "gather") {
    launch.add_errors("an index is negative");
    launch.add_errors("an index is too large");
  }
  return launch;
}

Module ModuleBuilder::Build() const {
  Module module{.manifest = manifest_, .blobs = {Bytes::CopyOf(code_), Bytes::CopyOf(weights_)}};
  for (const Bytes& blob : module.blobs) {
    proto::BlobInfo& info = *module.manifest.add_blobs();
    info.set_hash(Sha256(blob.view()));
    info.set_bytes(blob.size());
  }
  return module;
}

ModuleBuilder OneLaunch(const std::string& kind, const std::string& kernel) {
  ModuleBuilder builder(kind);
  builder.Launch(kernel, {kX, kY});
  return builder;
}

ModuleBuilder Chain(const std::string& kind, int steps) {
  ModuleBuilder builder(kind);
  uint32_t from = kX;
  for (int step = 1; step <= steps; ++step) {
    const uint32_t to = step == steps ? kY : builder.Temporary();
    builder.Launch("add", {from, to, builder.Constant(std::vector<int32_t>(step, 100))}, step);
    from = to;
  }
  return builder;
}

ModuleBuilder WithAnIdleLaunch(const std::string& kind) {
  ModuleBuilder builder(kind);
  const uint32_t middle = builder.Temporary();
  builder.Launch("increment", {kX, middle});
  builder.Launch("increment", {kX, middle}).set_tasks("0");
  builder.Launch("increment", {middle, kY});
  return builder;
}

}  // namespace ferry::gpu_test
