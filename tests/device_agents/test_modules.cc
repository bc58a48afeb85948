#include "tests/device_agents/test_modules.h"

#include <string>
#include <utility>

#include "common/cpu_models.h"
#include "common/file.h"
#include "common/hash.h"
#include "common/host_cpu.h"
#include "common/status.h"
#include "common/version.h"

namespace ferry {
namespace {

// Starts with the code, and with buffers for "x" and "y".
class Builder {
 public:
  static constexpr uint32_t kX = 0;
  static constexpr uint32_t kY = 1;

  explicit Builder(const std::string& x_type = "float32", const std::string& x_bytes = "4*n") {
    module_.manifest.mutable_build()->set_compiler_version(Version());
    Declare(*module_.manifest.add_inputs(), "x", x_type);
    Declare(*module_.manifest.add_outputs(), "y", "float32");
    const proto::CpuDescription cpu = DescribeHostCpu();
    module_.manifest.add_variants()->set_target(BestTargetName(cpu));
    variant().mutable_requirements()->set_kind("cpu");
    variant().mutable_requirements()->set_architecture(cpu.architecture());
    variant().set_code_blob(AddBlob(OrThrow(MapFile(FERRY_TEST_KERNELS))));
    AddBuffer(x_bytes).set_input(0);
    AddBuffer("4*n").set_output(0);
  }

  uint32_t AddConstant(const std::vector<float>& values) {
    const size_t bytes = values.size() * sizeof(float);
    const uint32_t blob =
        AddBlob(Bytes::CopyOf({reinterpret_cast<const char*>(values.data()), bytes}));
    AddBuffer(std::to_string(bytes)).mutable_constant()->set_blob(blob);
    return variant().buffers_size() - 1;
  }

  uint32_t AddTemporary() {
    AddBuffer("4*n").mutable_temporary();
    return variant().buffers_size() - 1;
  }

  // A launch of n tasks.
  proto::Launch& AddLaunch(const std::string& kernel, const std::string& node,
                           const std::vector<uint32_t>& buffers, int64_t scalar = 0) {
    proto::Launch& launch = *variant().add_program()->mutable_launch();
    launch.set_kernel(variant().kernels_size());
    variant().add_kernels()->set_name(kernel);
    launch.mutable_buffers()->Add(buffers.begin(), buffers.end());
    launch.add_scalars(std::to_string(scalar));
    launch.set_tasks("n");
    launch.set_scratch_bytes("0");
    launch.add_nodes(node);
    launch.set_flops("n");
    launch.set_bytes("8*n");
    return launch;
  }

  Module Build() { return std::move(module_); }

 private:
  static void Declare(proto::TensorSignature& tensor, const std::string& name,
                      const std::string& dtype) {
    tensor.set_name(name);
    tensor.set_dtype(dtype);
    tensor.add_shape("n");
  }

  proto::Variant& variant() { return *module_.manifest.mutable_variants(0); }

  uint32_t AddBlob(Bytes contents) {
    proto::BlobInfo& info = *module_.manifest.add_blobs();
    info.set_hash(Sha256(contents.view()));
    info.set_bytes(contents.size());
    module_.blobs.push_back(std::move(contents));
    return module_.blobs.size() - 1;
  }

  proto::Buffer& AddBuffer(const std::string& bytes) {
    proto::Buffer& buffer = *variant().add_buffers();
    buffer.set_bytes(bytes);
    return buffer;
  }

  Module module_;
};

Module OneKernelModule(const std::string& kernel) {
  Builder builder;
  builder.AddLaunch(kernel, kernel, {Builder::kX, Builder::kY});
  return builder.Build();
}

}  // namespace

Module CopyModule() { return OneKernelModule("copy"); }
Module CrashModule() { return OneKernelModule("crash"); }
Module SpinModule() { return OneKernelModule("spin"); }

Module CopyBytesModule() {
  Module module = OneKernelModule("copy_bytes");
  module.manifest.mutable_inputs(0)->set_dtype("uint8");
  module.manifest.mutable_outputs(0)->set_dtype("uint8");
  for (proto::Buffer& buffer : *module.manifest.mutable_variants(0)->mutable_buffers()) {
    buffer.set_bytes("n");
  }
  return module;
}

Module AddModule(const std::vector<float>& weights) {
  Builder builder;
  const uint32_t constant = builder.AddConstant(weights);
  const uint32_t sum = builder.AddTemporary();
  builder.AddLaunch("add_cyclic", "add", {Builder::kX, constant, sum}, std::ssize(weights))
      .set_scratch_bytes("4");
  builder.AddLaunch("copy", "copy", {sum, Builder::kY});
  return builder.Build();
}

Module GatherModule(const std::vector<float>& table) {
  Builder builder("int64", "8*n");
  const uint32_t constant = builder.AddConstant(table);
  builder.AddLaunch("gather", "lookup", {Builder::kX, constant, Builder::kY}, std::ssize(table))
      .add_errors("an index is out of range");
  return builder.Build();
}

Module SystemCallModule() {
  Builder builder("int64", "8*n");
  builder.AddLaunch("system_call", "call", {Builder::kX, Builder::kY});
  return builder.Build();
}

Module SlowModule() {
  Builder builder;
  builder.AddLaunch("copy_slowly", "slow", {Builder::kX, Builder::kY}, 1'000'000)
      .set_flops("50000000*n");
  return builder.Build();
}

}  // namespace ferry
