// Checks device_agents/cuda/api.h against the toolkit's cuda.h, by compiling. It is built twice: as
// users include that header, where each name is a macro for its newest symbol, and with
// __CUDA_API_VERSION_INTERNAL, where every symbol is declared.

#include <cstddef>
#include <string_view>
#include <type_traits>

// First, or the toolkit's macros would rename its members.
#include "device_agents/cuda/api.h"
// Then the toolkit's.
#include <cuda.h>

namespace ferry::cuda {
namespace {

#ifndef __CUDA_API_VERSION_INTERNAL

// The newest cuGraphInstantiate has other parameters, and drivers before CUDA 11.4 lack it.
#define FERRY_TEXT(symbol) #symbol
#define FERRY_EXPANDED(name) FERRY_TEXT(name)
#define FERRY_CHECK(name, suffix, ...)                             \
  static_assert(std::string_view(#name) == "cuGraphInstantiate" || \
                std::string_view(#name #suffix) == FERRY_EXPANDED(name));
FERRY_CUDA_STABLE_FUNCTIONS(FERRY_CHECK)
FERRY_CUDA_RENEWED_FUNCTIONS(FERRY_CHECK)

#else

// The toolkit's type for one of ours.
template <typename T>
struct Theirs : std::type_identity<T> {};
template <typename T>
struct Theirs<T*> : std::add_pointer<typename Theirs<T>::type> {};
template <typename T>
struct Theirs<const T> : std::add_const<typename Theirs<T>::type> {};
template <typename... Parameters>
struct Theirs<Result(Parameters...)>
    : std::type_identity<CUresult(typename Theirs<Parameters>::type...)> {};

#define FERRY_SAME(ours, theirs)                       \
  template <>                                          \
  struct Theirs<ours> : std::type_identity<theirs> {}; \
  static_assert(sizeof(ours) == sizeof(theirs) && alignof(ours) == alignof(theirs))
// NOLINTBEGIN(bugprone-sizeof-expression): handles are pointers.
FERRY_SAME(Result, CUresult);
FERRY_SAME(DeviceAttribute, CUdevice_attribute);
FERRY_SAME(FunctionAttribute, CUfunction_attribute);
FERRY_SAME(JitOption, CUjit_option);
FERRY_SAME(ContextHandle, CUcontext);
FERRY_SAME(CodeModule, CUmodule);
FERRY_SAME(Function, CUfunction);
FERRY_SAME(Stream, CUstream);
FERRY_SAME(Event, CUevent);
FERRY_SAME(Graph, CUgraph);
FERRY_SAME(GraphNode, CUgraphNode);
FERRY_SAME(GraphExec, CUgraphExec);
FERRY_SAME(KernelNodeParams, CUDA_KERNEL_NODE_PARAMS_v2);
// NOLINTEND(bugprone-sizeof-expression)

#define FERRY_CHECK(name, suffix, ...) \
  static_assert(std::is_same_v<Theirs<Result(__VA_ARGS__)>::type, decltype(::name##suffix)>);
FERRY_CUDA_STABLE_FUNCTIONS(FERRY_CHECK)
FERRY_CUDA_RENEWED_FUNCTIONS(FERRY_CHECK)

// The symbols of older drivers.
static_assert(
    std::is_same_v<decltype(cuDevicePrimaryCtxRelease), decltype(cuDevicePrimaryCtxRelease_v2)>);
static_assert(std::is_same_v<decltype(cuEventElapsedTime), decltype(cuEventElapsedTime_v2)>);
static_assert(std::is_same_v<decltype(cuGraphInstantiate), decltype(cuGraphInstantiate_v2)>);
static_assert(std::is_same_v<decltype(cuGraphAddKernelNode),
                             CUresult(CUgraphNode*, CUgraph, const CUgraphNode*, size_t,
                                      const CUDA_KERNEL_NODE_PARAMS_v1*)>);

#define FERRY_FIELD_OF(version, ours, theirs)                                                    \
  static_assert(                                                                                 \
      offsetof(KernelNodeParams, ours) == offsetof(CUDA_KERNEL_NODE_PARAMS_##version, theirs) && \
      sizeof(KernelNodeParams::ours) == sizeof(CUDA_KERNEL_NODE_PARAMS_##version::theirs))
#define FERRY_FIELD(ours, theirs)   \
  FERRY_FIELD_OF(v1, ours, theirs); \
  FERRY_FIELD_OF(v2, ours, theirs)
// NOLINTBEGIN(bugprone-sizeof-expression)
FERRY_FIELD(function, func);
FERRY_FIELD(grid_x, gridDimX);
FERRY_FIELD(grid_y, gridDimY);
FERRY_FIELD(grid_z, gridDimZ);
FERRY_FIELD(block_x, blockDimX);
FERRY_FIELD(block_y, blockDimY);
FERRY_FIELD(block_z, blockDimZ);
FERRY_FIELD(dynamic_shared_bytes, sharedMemBytes);
FERRY_FIELD(parameters, kernelParams);
FERRY_FIELD(extra, extra);
FERRY_FIELD_OF(v2, kernel, kern);
FERRY_FIELD_OF(v2, context, ctx);
// NOLINTEND(bugprone-sizeof-expression)

template <auto kOurs, typename Theirs<decltype(kOurs)>::type kTheirs>
constexpr bool kEqual = static_cast<uint32_t>(kOurs) == kTheirs;
static_assert(kEqual<Result::kSuccess, CUDA_SUCCESS>);
static_assert(kEqual<Result::kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY>);
static_assert(kEqual<Result::kNoDevice, CUDA_ERROR_NO_DEVICE>);
static_assert(kEqual<Result::kNoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU>);
static_assert(kEqual<Result::kInvalidPtx, CUDA_ERROR_INVALID_PTX>);
static_assert(kEqual<Result::kJitCompilerNotFound, CUDA_ERROR_JIT_COMPILER_NOT_FOUND>);
static_assert(kEqual<Result::kUnsupportedPtxVersion, CUDA_ERROR_UNSUPPORTED_PTX_VERSION>);
static_assert(kEqual<Result::kNotFound, CUDA_ERROR_NOT_FOUND>);
static_assert(
    kEqual<DeviceAttribute::kMaxThreadsPerBlock, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK>);
static_assert(kEqual<DeviceAttribute::kMaxGridDimX, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X>);
static_assert(kEqual<DeviceAttribute::kMaxSharedMemoryPerBlock,
                     CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK>);
static_assert(kEqual<DeviceAttribute::kIntegrated, CU_DEVICE_ATTRIBUTE_INTEGRATED>);
static_assert(
    kEqual<DeviceAttribute::kComputeCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR>);
static_assert(
    kEqual<DeviceAttribute::kComputeCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR>);
static_assert(
    kEqual<FunctionAttribute::kMaxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK>);
static_assert(kEqual<JitOption::kErrorLogBuffer, CU_JIT_ERROR_LOG_BUFFER>);
static_assert(kEqual<JitOption::kErrorLogBufferSizeBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES>);
static_assert(kStreamNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(std::is_same_v<DeviceId, CUdevice> && std::is_same_v<Address, CUdeviceptr>);

#endif

}  // namespace
}  // namespace ferry::cuda
