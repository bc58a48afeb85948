// The functions that the test double exports. Their rules are those that cuda.h documents, and
// stricter where the real driver would only be slow.

#include "tests/device_agents/cuda/fake_driver.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <mutex>
#include <sstream>
#include <utility>

#include "device_agents/cuda/api.h"
#include "tests/device_agents/cuda/fake_machine.h"

namespace ferry::fake_cuda {

using namespace cuda;  // NOLINT(google-build-using-namespace): this file is that API.

namespace {

constexpr auto kIllegalAddress = Result{700};
constexpr auto kNotReady = Result{600};

struct Machine {
  FakeDriver driver{.run_kernel = RunTestKernel};
  std::mutex mutex;
  bool started = false;
  std::map<DeviceId, Context> contexts;
};

// It is never destroyed, as programs may be unloaded while the process ends.
Machine& TheMachine() {
  static Machine& machine = *new Machine;
  return machine;
}

std::vector<Context*>& CurrentContexts() {
  thread_local std::vector<Context*> stack;
  return stack;
}

// Every function is this around a body, which returns a Result or nothing.
template <typename Body>
Result Call(std::string name, const Body& body) {
  Machine& machine = TheMachine();
  const std::lock_guard lock(machine.mutex);
  name = name.substr(0, name.find('_'));
  ++machine.driver.calls[name];
  Require(machine.started || name == "cuInit", name + " before cuInit");
  const bool undoes = name.ends_with("Destroy") || name.starts_with("cuMemFree") ||
                      name.ends_with("Unload") || name.ends_with("Release") ||
                      name.ends_with("Current");
  if (machine.driver.intercept && !undoes) {
    if (const int failure = machine.driver.intercept(name)) return static_cast<Result>(failure);
  }
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return Result::kSuccess;
  } else {
    return body();
  }
}

template <typename Body>
Result InContext(const std::string& name, const Body& body) {
  return Call(name, [&] {
    Require(!CurrentContexts().empty(), name + " with no current context");
    Context& context = *CurrentContexts().back();
    Require(context.shares > 0, name + " in a released context");
    Result result = Result::kSuccess;
    if constexpr (std::is_void_v<decltype(body(context))>) {
      if (!context.spoiled) body(context);
    } else {
      if (!context.spoiled) result = body(context);
    }
    return context.spoiled ? kIllegalAddress : result;
  });
}

// Devices are not their ordinals.
constexpr DeviceId kFirstDevice = 100;

const Gpu& GpuOf(DeviceId device) {
  const std::vector<Gpu>& gpus = TheMachine().driver.gpus;
  Require(device >= kFirstDevice && device - kFirstDevice < std::ssize(gpus), "no such device");
  return gpus[device - kFirstDevice];
}

void* Allocate(Context& context, bool pinned, size_t bytes) {
  Require(bytes > 0, "an allocation of no bytes");
  Memory memory;
  memory.pinned = pinned;
  memory.bytes = bytes;
  void* data = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  memory.data.reset(std::memset(data, 0xcd, bytes));
  return context.Add<void*>(std::move(memory), data);
}

void Free(Context& context, bool pinned, const void* start) {
  Require(context.Get<Memory>(start).pinned == pinned, "memory is freed as the other kind");
  context.Remove<Memory>(start);
}

void EnqueueCopy(Context& context, Stream stream, void* to, const void* from, size_t bytes,
                 bool to_host) {
  const auto check = [=, &context] {
    Require(context.Holds(/*pinned=*/true, to_host ? to : from, bytes),
            "an asynchronous copy is not within pinned memory");
    Require(context.Holds(/*pinned=*/false, to_host ? from : to, bytes),
            "a copy is not within device memory");
  };
  check();
  context.Get<Queue>(stream).work.emplace_back([=, &context] {
    check();
    std::memcpy(to, from, bytes);
    context.microseconds += kCopyMicroseconds;
  });
}

// None if the module has no such entry.
std::optional<std::vector<size_t>> ParameterBytes(const std::string& ptx, const std::string& name) {
  const size_t start = ptx.find(".entry " + name + "(");
  if (start == std::string::npos) return std::nullopt;
  std::istringstream words(ptx.substr(start, ptx.find(')', start) - start));
  std::vector<size_t> sizes;
  for (std::string word; words >> word;) {
    if (word.ends_with(".param") && words >> word) sizes.push_back(word.ends_with("64") ? 8 : 4);
  }
  return sizes;
}

Kernel ReadLaunch(const Context& context, const KernelNodeParams& launch) {
  Require(launch.grid_x > 0 && launch.grid_x <= INT32_MAX && launch.block_x > 0 &&
              std::cmp_less_equal(launch.block_x, TheMachine().driver.max_kernel_threads),
          "a launch has a size that is out of range");
  Require(launch.grid_y * launch.grid_z * launch.block_y * launch.block_z == 1 &&
              launch.dynamic_shared_bytes == 0 && launch.extra == nullptr,
          "a launch is not as kernel_abi.h says");
  Kernel kernel{.entry = launch.function, .blocks = launch.grid_x, .threads = launch.block_x};
  for (const size_t bytes : context.Get<Entry>(launch.function).parameter_bytes) {
    const void* value = launch.parameters[kernel.parameters.size()];
    uint64_t& copy = kernel.parameters.emplace_back();
    std::memcpy(&copy, value, bytes);
    Require(bytes == 4 || (copy % 256 == 0 && context.Holds(false, std::bit_cast<void*>(copy), 16)),
            "a kernel's buffer is not aligned device memory");
  }
  return kernel;
}

void RunKernel(Context& context, const Kernel& kernel) {
  if (context.spoiled) return;
  const Entry& entry = context.Get<Entry>(kernel.entry);
  std::vector<const void*> parameters;
  for (const uint64_t& value : kernel.parameters) parameters.push_back(&value);
  const std::vector<std::span<std::byte>> memory = context.DeviceMemory();
  try {
    TheMachine().driver.run_kernel({context.Get<Module>(entry.module).ptx, entry.name,
                                    kernel.blocks, kernel.threads, parameters, memory});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "the kernel %s faulted: %s\n", entry.name.c_str(), error.what());
    context.spoiled = true;
  }
  context.microseconds += kKernelMicroseconds;
}

void WorkUntil(Context& context, const void* stream, const std::function<bool()>& done) {
  auto& work = context.Get<Queue>(stream).work;
  for (; !work.empty() && !context.spoiled && !done(); work.pop_front()) work.front()();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// A definition that differs from its declaration does not compile.
#define FERRY_DECLARE(name, suffix, ...) Result name##suffix(__VA_ARGS__);
FERRY_CUDA_STABLE_FUNCTIONS(FERRY_DECLARE)
FERRY_CUDA_RENEWED_FUNCTIONS(FERRY_DECLARE)
#define FERRY_ALIAS(name, suffix, ...) [[gnu::alias(#name #suffix)]] Result name(__VA_ARGS__);
FERRY_CUDA_RENEWED_FUNCTIONS(FERRY_ALIAS)

FakeDriver* FerryFakeDriver() { return &TheMachine().driver; }

Result cuGetErrorName(Result result, const char** name) {
  *name = result == kIllegalAddress       ? "CUDA_ERROR_ILLEGAL_ADDRESS"
          : result == Result::kInvalidPtx ? "CUDA_ERROR_INVALID_PTX"
                                          : nullptr;
  return *name == nullptr ? Result{1} : Result::kSuccess;
}

Result cuGetErrorString(Result /*result*/, const char** meaning) {
  *meaning = "its meaning";
  return Result::kSuccess;
}

Result cuInit(unsigned flags) {
  return Call(__func__, [&] {
    Require(flags == 0, "cuInit has flags");
    TheMachine().started = !TheMachine().driver.gpus.empty();
    return TheMachine().started ? Result::kSuccess : Result::kNoDevice;
  });
}

Result cuDriverGetVersion(int* version) {
  return Call(__func__, [&] { *version = 12040; });
}

Result cuDeviceGetCount(int* count) {
  return Call(__func__, [&] { *count = static_cast<int>(TheMachine().driver.gpus.size()); });
}

Result cuDeviceGet(DeviceId* device, int ordinal) {
  return Call(__func__, [&] { GpuOf(*device = kFirstDevice + ordinal); });
}

Result cuDeviceGetName(char* name, int bytes, DeviceId device) {
  return Call(__func__, [&] { std::snprintf(name, bytes, "%s", GpuOf(device).name.c_str()); });
}

Result cuDeviceGetAttribute(int* value, DeviceAttribute attribute, DeviceId device) {
  return Call(__func__, [&] {
    const Gpu& gpu = GpuOf(device);
    switch (attribute) {
      case DeviceAttribute::kMaxThreadsPerBlock: *value = 1024; break;
      case DeviceAttribute::kMaxGridDimX: *value = INT32_MAX; break;
      case DeviceAttribute::kMaxSharedMemoryPerBlock: *value = 49152; break;
      case DeviceAttribute::kIntegrated: *value = gpu.integrated; break;
      case DeviceAttribute::kComputeCapabilityMajor: *value = gpu.architecture / 10; break;
      case DeviceAttribute::kComputeCapabilityMinor: *value = gpu.architecture % 10; break;
    }
  });
}

Result cuDevicePrimaryCtxRetain(ContextHandle* handle, DeviceId device) {
  return Call(__func__, [&] {
    GpuOf(device);
    Context& context = TheMachine().contexts[device];
    if (context.shares == 0 && TheMachine().driver.recovers) context.spoiled = false;
    if (context.shares == 0 && context.spoiled) return kIllegalAddress;
    ++context.shares;
    ++TheMachine().driver.shares;
    *handle = reinterpret_cast<ContextHandle>(&context);
    return Result::kSuccess;
  });
}

Result cuDevicePrimaryCtxRelease_v2(DeviceId device) {
  return Call(__func__, [&] {
    Context& context = TheMachine().contexts[device];
    Require(context.shares > 0, "a context is released too often");
    --TheMachine().driver.shares;
    if (--context.shares > 0) return;
    Require(std::ranges::count(CurrentContexts(), &context) == 0, "a context is left current");
    context.Reset();
  });
}

Result cuCtxPushCurrent_v2(ContextHandle handle) {
  return Call(__func__, [&] { CurrentContexts().push_back(reinterpret_cast<Context*>(handle)); });
}

Result cuCtxPopCurrent_v2(ContextHandle* handle) {
  return Call(__func__, [&] {
    Require(!CurrentContexts().empty(), "there is no context to pop");
    *handle = reinterpret_cast<ContextHandle>(CurrentContexts().back());
    CurrentContexts().pop_back();
  });
}

Result cuMemAlloc_v2(Address* address, size_t bytes) {
  return InContext(__func__, [&](Context& context) {
    *address = std::bit_cast<Address>(Allocate(context, /*pinned=*/false, bytes));
  });
}

Result cuMemAllocHost_v2(void** data, size_t bytes) {
  return InContext(__func__,
                   [&](Context& context) { *data = Allocate(context, /*pinned=*/true, bytes); });
}

Result cuMemFree_v2(Address address) {
  return InContext(__func__, [&](Context& context) {
    Free(context, /*pinned=*/false, std::bit_cast<void*>(address));
  });
}

Result cuMemFreeHost(void* data) {
  return InContext(__func__, [&](Context& context) { Free(context, /*pinned=*/true, data); });
}

Result cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes, Stream stream) {
  return InContext(__func__, [&](Context& context) {
    EnqueueCopy(context, stream, std::bit_cast<void*>(to), from, bytes, /*to_host=*/false);
  });
}

Result cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes, Stream stream) {
  return InContext(__func__, [&](Context& context) {
    EnqueueCopy(context, stream, to, std::bit_cast<void*>(from), bytes, /*to_host=*/true);
  });
}

Result cuModuleLoadDataEx(CodeModule* handle, const void* image, unsigned count, JitOption* options,
                          void** values) {
  return InContext(__func__, [&](Context& context) {
    Module module;
    module.ptx = static_cast<const char*>(image);
    if (module.ptx.find(".version") != std::string::npos) {
      *handle = context.Add<CodeModule>(std::move(module));
      return Result::kSuccess;
    }
    std::map<JitOption, void*> given;
    for (unsigned i = 0; i < count; ++i) given[options[i]] = values[i];
    std::snprintf(static_cast<char*>(given[JitOption::kErrorLogBuffer]),
                  std::bit_cast<size_t>(given[JitOption::kErrorLogBufferSizeBytes]),
                  "no version in \"%s\"", module.ptx.c_str());
    return Result::kInvalidPtx;
  });
}

Result cuModuleUnload(CodeModule module) {
  return InContext(__func__, [&](Context& context) { context.Remove<Module>(module); });
}

Result cuModuleGetFunction(Function* function, CodeModule module, const char* name) {
  return InContext(__func__, [&](Context& context) {
    const auto sizes = ParameterBytes(context.Get<Module>(module).ptx, name);
    if (!sizes) return Result::kNotFound;
    Entry entry;
    entry.module = module;
    entry.name = name;
    entry.parameter_bytes = *sizes;
    *function = context.Add<Function>(std::move(entry));
    return Result::kSuccess;
  });
}

Result cuFuncGetAttribute(int* value, FunctionAttribute /*attribute*/, Function function) {
  return InContext(__func__, [&](Context& context) {
    context.Get<Entry>(function);
    *value = TheMachine().driver.max_kernel_threads;
  });
}

Result cuStreamCreate(Stream* stream, unsigned flags) {
  return InContext(__func__, [&](Context& context) {
    Require(flags == kStreamNonBlocking, "a stream would wait for other code's default stream");
    *stream = context.Add<Stream>(Queue());
  });
}

Result cuStreamDestroy_v2(Stream stream) {
  return InContext(__func__, [&](Context& context) {
    Require(context.Get<Queue>(stream).work.empty(), "a stream is destroyed with work in it");
    context.Remove<Queue>(stream);
  });
}

Result cuStreamSynchronize(Stream stream) {
  return InContext(__func__,
                   [&](Context& context) { WorkUntil(context, stream, [] { return false; }); });
}

Result cuEventCreate(Event* event, unsigned flags) {
  return InContext(__func__, [&](Context& context) {
    Require(flags == 0, "an event has flags");
    *event = context.Add<Event>(Mark());
  });
}

Result cuEventDestroy_v2(Event event) {
  return InContext(__func__, [&](Context& context) { context.Remove<Mark>(event); });
}

Result cuEventRecord(Event event, Stream stream) {
  return InContext(__func__, [&](Context& context) {
    context.Get<Mark>(event).stream = stream;
    context.Get<Mark>(event).microseconds.reset();
    context.Get<Queue>(stream).work.emplace_back(
        [event, &context] { context.Get<Mark>(event).microseconds = context.microseconds; });
  });
}

Result cuEventSynchronize(Event event) {
  return InContext(__func__, [&](Context& context) {
    const Mark& mark = context.Get<Mark>(event);
    WorkUntil(context, mark.stream, [&] { return mark.microseconds.has_value(); });
  });
}

Result cuEventElapsedTime_v2(float* milliseconds, Event start, Event end) {
  return InContext(__func__, [&](Context& context) {
    const std::optional<int64_t> from = context.Get<Mark>(start).microseconds;
    const std::optional<int64_t> to = context.Get<Mark>(end).microseconds;
    if (!from || !to) return kNotReady;
    *milliseconds = static_cast<float>(*to - *from) / 1000;
    return Result::kSuccess;
  });
}

Result cuLaunchKernel(Function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      Stream stream, void** parameters, void** extra) {
  return InContext(__func__, [&](Context& context) {
    const Kernel kernel = ReadLaunch(context, {function, grid_x, grid_y, grid_z, block_x, block_y,
                                               block_z, shared_bytes, parameters, extra});
    context.Get<Queue>(stream).work.emplace_back(
        [kernel, &context] { RunKernel(context, kernel); });
  });
}

Result cuGraphCreate(Graph* graph, unsigned flags) {
  return InContext(__func__, [&](Context& context) {
    Require(flags == 0, "a graph has flags");
    *graph = context.Add<Graph>(GraphNodes());
  });
}

Result cuGraphDestroy(Graph graph) {
  return InContext(__func__, [&](Context& context) { context.Remove<GraphNodes>(graph); });
}

// A node's handle is its position, from 1.
Result cuGraphAddKernelNode_v2(GraphNode* node, Graph graph, const GraphNode* dependencies,
                               size_t count, const KernelNodeParams* launch) {
  return InContext(__func__, [&](Context& context) {
    std::vector<Kernel>& nodes = context.Get<GraphNodes>(graph).nodes;
    Kernel kernel = ReadLaunch(context, *launch);
    for (GraphNode dependency : std::span(dependencies, count)) {
      kernel.dependencies.push_back(std::bit_cast<size_t>(dependency) - 1);
      Require(kernel.dependencies.back() < nodes.size(), "a node follows no node of its graph");
    }
    nodes.push_back(std::move(kernel));
    *node = std::bit_cast<GraphNode>(nodes.size());
  });
}

Result cuGraphInstantiate_v2(GraphExec* executable, Graph graph, GraphNode* /*error_node*/,
                             char* /*log*/, size_t /*log_bytes*/) {
  return InContext(__func__, [&](Context& context) {
    const std::vector<Kernel>& nodes = context.Get<GraphNodes>(graph).nodes;
    GraphOrder order;
    std::vector<bool> placed(nodes.size());
    const std::function<void(size_t)> place = [&](size_t node) {
      if (placed[node]) return;
      placed[node] = true;
      for (const size_t dependency : nodes[node].dependencies) place(dependency);
      order.kernels.push_back(nodes[node]);
    };
    for (size_t node = nodes.size(); node-- > 0;) place(node);
    *executable = context.Add<GraphExec>(std::move(order));
  });
}

Result cuGraphExecDestroy(GraphExec executable) {
  return InContext(__func__, [&](Context& context) { context.Remove<GraphOrder>(executable); });
}

Result cuGraphLaunch(GraphExec executable, Stream stream) {
  return InContext(__func__, [&](Context& context) {
    context.Get<GraphOrder>(executable);
    context.Get<Queue>(stream).work.emplace_back([executable, &context] {
      for (const Kernel& kernel : context.Get<GraphOrder>(executable).kernels) {
        RunKernel(context, kernel);
      }
    });
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace ferry::fake_cuda
