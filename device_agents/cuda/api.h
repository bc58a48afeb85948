// The part of CUDA's driver API that the back end calls, declared here so that building needs no
// toolkit. It is in every driver from CUDA 10.2 on. tests/device_agents/cuda/declarations.cc checks
// all of it against cuda.h.

#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace ferry::cuda {

enum class Result : uint32_t {
  kSuccess = 0,
  kOutOfMemory = 2,
  kNoDevice = 100,
  kNoBinaryForGpu = 209,
  kInvalidPtx = 218,
  kJitCompilerNotFound = 221,
  kUnsupportedPtxVersion = 222,
  kNotFound = 500,
};

enum class DeviceAttribute : uint32_t {
  kMaxThreadsPerBlock = 1,
  kMaxGridDimX = 5,
  kMaxSharedMemoryPerBlock = 8,
  kIntegrated = 18,
  kComputeCapabilityMajor = 75,
  kComputeCapabilityMinor = 76,
};

enum class FunctionAttribute : uint32_t { kMaxThreadsPerBlock = 0 };

enum class JitOption : uint32_t { kErrorLogBuffer = 5, kErrorLogBufferSizeBytes = 6 };

inline constexpr unsigned kStreamNonBlocking = 1;

using DeviceId = int;
// As it is in a 64-bit process, the only kind that loads the driver.
using Address = unsigned long long;
using ContextHandle = struct ContextObject*;
using CodeModule = struct ModuleObject*;
using Function = struct FunctionObject*;
using Stream = struct StreamObject*;
using Event = struct EventObject*;
using Graph = struct GraphObject*;
using GraphNode = struct GraphNodeObject*;
using GraphExec = struct GraphExecObject*;

struct KernelNodeParams {
  Function function = nullptr;
  unsigned grid_x = 1, grid_y = 1, grid_z = 1;
  unsigned block_x = 1, block_y = 1, block_z = 1;
  unsigned dynamic_shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
  // Drivers before CUDA 12 do not read these two.
  void* kernel = nullptr;
  ContextHandle context = nullptr;
};

// X(name, suffix, parameter types...): the symbol is the name with the suffix.
// clang-format off
#define FERRY_CUDA_STABLE_FUNCTIONS(X)                                                      \
  X(cuCtxPopCurrent, _v2, ContextHandle*)                                                   \
  X(cuCtxPushCurrent, _v2, ContextHandle)                                                   \
  X(cuDeviceGet, , DeviceId*, int)                                                          \
  X(cuDeviceGetAttribute, , int*, DeviceAttribute, DeviceId)                                \
  X(cuDeviceGetCount, , int*)                                                               \
  X(cuDeviceGetName, , char*, int, DeviceId)                                                \
  X(cuDevicePrimaryCtxRetain, , ContextHandle*, DeviceId)                                   \
  X(cuDriverGetVersion, , int*)                                                             \
  X(cuEventCreate, , Event*, unsigned)                                                      \
  X(cuEventDestroy, _v2, Event)                                                             \
  X(cuEventRecord, , Event, Stream)                                                         \
  X(cuEventSynchronize, , Event)                                                            \
  X(cuFuncGetAttribute, , int*, FunctionAttribute, Function)                                \
  X(cuGetErrorName, , Result, const char**)                                                 \
  X(cuGetErrorString, , Result, const char**)                                               \
  X(cuGraphCreate, , Graph*, unsigned)                                                      \
  X(cuGraphDestroy, , Graph)                                                                \
  X(cuGraphExecDestroy, , GraphExec)                                                        \
  X(cuGraphLaunch, , GraphExec, Stream)                                                     \
  X(cuInit, , unsigned)                                                                     \
  X(cuLaunchKernel, , Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, Stream, void**, void**)                                                       \
  X(cuMemAlloc, _v2, Address*, size_t)                                                      \
  X(cuMemAllocHost, _v2, void**, size_t)                                                    \
  X(cuMemFree, _v2, Address)                                                                \
  X(cuMemFreeHost, , void*)                                                                 \
  X(cuMemcpyDtoHAsync, _v2, void*, Address, size_t, Stream)                                 \
  X(cuMemcpyHtoDAsync, _v2, Address, const void*, size_t, Stream)                           \
  X(cuModuleGetFunction, , Function*, CodeModule, const char*)                              \
  X(cuModuleLoadDataEx, , CodeModule*, const void*, unsigned, JitOption*, void**)           \
  X(cuModuleUnload, , CodeModule)                                                           \
  X(cuStreamCreate, , Stream*, unsigned)                                                    \
  X(cuStreamDestroy, _v2, Stream)                                                           \
  X(cuStreamSynchronize, , Stream)

// These gained their suffix after CUDA 10.2. The bare name takes the same arguments.
#define FERRY_CUDA_RENEWED_FUNCTIONS(X)                                                     \
  X(cuDevicePrimaryCtxRelease, _v2, DeviceId)                                               \
  X(cuEventElapsedTime, _v2, float*, Event, Event)                                          \
  X(cuGraphAddKernelNode, _v2, GraphNode*, Graph, const GraphNode*, size_t,                 \
    const KernelNodeParams*)                                                                \
  X(cuGraphInstantiate, _v2, GraphExec*, Graph, GraphNode*, char*, size_t)
// clang-format on

struct Api {
  // Opens the driver and starts it. Throws Error, with the cure, if it cannot.
  static Api Load();

  // "CUDA_ERROR_INVALID_PTX (a PTX JIT compilation failed)".
  std::string Describe(Result result) const;
  // Throws DriverError if `result` is a failure. `doing` follows "while": "taking memory".
  void Check(Result result, const char* doing) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `name`.
#define FERRY_DECLARE(name, suffix, ...) Result (*name)(__VA_ARGS__) = nullptr;
  FERRY_CUDA_STABLE_FUNCTIONS(FERRY_DECLARE)
  FERRY_CUDA_RENEWED_FUNCTIONS(FERRY_DECLARE)
#undef FERRY_DECLARE
};

}  // namespace ferry::cuda
