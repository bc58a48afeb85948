#include "device_agents/opencl/kernels.h"

#include <string>

#include "device_agents/gpu/support.h"
#include "device_agents/runtime/code_cache.h"

namespace ferry::opencl {
namespace {

constexpr const char* kDoing = "building the kernels";

cl_int Build(const Adapter& adapter, cl_program program) {
  return adapter.api.clBuildProgram(program, 1, &adapter.handle, adapter.build_options.c_str(),
                                    nullptr, nullptr);
}

// Null if the driver will not have it.
Owned<cl_program> FromBinary(const Adapter& adapter, cl_context context,
                             const std::string& binary) {
  if (binary.empty()) return nullptr;
  const size_t bytes = binary.size();
  const auto* data = reinterpret_cast<const unsigned char*>(binary.data());
  Owned<cl_program> program(adapter.api.clCreateProgramWithBinary(context, 1, &adapter.handle,
                                                                  &bytes, &data, nullptr, nullptr),
                            {adapter.api.clReleaseProgram});
  if (program && Build(adapter, program.get()) != CL_SUCCESS) return nullptr;
  return program;
}

Owned<cl_program> FromSource(const Adapter& adapter, cl_context context, std::string_view source) {
  const Api& api = adapter.api;
  // A length of 0 would ask the driver to look for a NUL.
  const std::string text = std::string(source) + "\n";
  const char* data = text.data();
  const size_t bytes = text.size();
  Owned<cl_program> program = Create(kDoing, api.clCreateProgramWithSource, api.clReleaseProgram,
                                     context, 1, &data, &bytes);
  const cl_int result = Build(adapter, program.get());
  if (result == CL_BUILD_PROGRAM_FAILURE) {
    CompilerRefused(adapter, Query<std::string>(api.clGetProgramBuildInfo, program.get(),
                                                adapter.handle, CL_PROGRAM_BUILD_LOG));
  }
  Check(result, kDoing);
  return program;
}

// Empty if the driver cannot give it.
std::string BinaryOf(const Api& api, cl_program program) {
  const auto get = [&](cl_program_info what, auto& value) {
    return api.clGetProgramInfo(program, what, sizeof(value), static_cast<void*>(&value),
                                nullptr) == CL_SUCCESS;
  };
  size_t bytes = 0;
  if (!get(CL_PROGRAM_BINARY_SIZES, bytes)) return "";
  std::string binary(bytes, '\0');
  char* data = binary.data();
  return get(CL_PROGRAM_BINARIES, data) ? binary : "";
}

}  // namespace

Kernels::Kernels(const Adapter& adapter, cl_context context, const Program& program,
                 std::string_view source)
    : adapter_(adapter), program_(program) {
  if (program.launches.empty()) return;
  const CodeCache disk = CodeCache::Of(adapter.kind);
  const std::string key = adapter.identity + std::string(source);
  built_ = FromBinary(adapter, context, disk.Load(key));
  if (!built_) {
    built_ = FromSource(adapter, context, source);
    const std::string binary = BinaryOf(adapter.api, built_.get());
    if (!binary.empty()) disk.Store(key, binary);
  }
  for (const Program::Launch& launch : program.launches) RequireFits(launch);
}

Owned<cl_kernel> Kernels::Make(const Program::Launch& launch) const {
  const std::string& name = program_.kernels[launch.kernel].name;
  cl_int result = CL_SUCCESS;
  Owned<cl_kernel> kernel(adapter_.api.clCreateKernel(built_.get(), name.c_str(), &result),
                          {adapter_.api.clReleaseKernel});
  if (result == CL_INVALID_KERNEL_NAME) {
    InvalidLaunch(launch, absl::StrFormat("the code has no kernel \"%s\"", name));
  }
  Check(result, kDoing);
  return kernel;
}

void Kernels::RequireFits(const Program::Launch& launch) const {
  const Api& api = adapter_.api;
  const Owned<cl_kernel> kernel = Make(launch);
  const size_t given = (2 * BindingCount(launch)) + 1 + launch.scalars.size();
  const auto taken = Query<cl_uint>(api.clGetKernelInfo, kernel.get(), CL_KERNEL_NUM_ARGS);
  if (taken != given) {
    InvalidLaunch(launch, absl::StrFormat("a kernel takes %d arguments, but its launch has %d",
                                          taken, given));
  }
  const auto local_bytes = Query<cl_ulong>(api.clGetKernelWorkGroupInfo, kernel.get(),
                                           adapter_.handle, CL_KERNEL_LOCAL_MEM_SIZE);
  RequireAtMost(launch, static_cast<int64_t>(local_bytes), adapter_.gpu.limits().shared_bytes(),
                "bytes of shared memory");
  const auto threads = Query<size_t>(api.clGetKernelWorkGroupInfo, kernel.get(), adapter_.handle,
                                     CL_KERNEL_WORK_GROUP_SIZE);
  RequireThreads(adapter_, program_, launch, static_cast<int64_t>(threads));
}

}  // namespace ferry::opencl
