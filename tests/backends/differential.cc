#include "tests/backends/differential.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "common/status.h"
#include "compiler/graph/interpreter.h"
#include "compiler/graph/text.h"
#include "device_agents/runtime/devices.h"
#include "tests/backends/board.h"
#include "tests/common/errors.h"
#include "tests/compiler/codegen/code_checks.h"

namespace ferry {
namespace {

// As a share of the largest finite element, or of 1 if that is larger.
double Tolerance(DType dtype) {
  if (dtype == DType::kFloat16) return 4e-3;
  return dtype == DType::kFloat32 ? 2e-5 : 1e-12;
}

void ExpectClose(const Tensor& got, const Tensor& want) {
  ASSERT_EQ(ToString(TypeOf(got)), ToString(TypeOf(want)));
  double scale = 1;
  for (int64_t i = 0; i < want.elements(); ++i) {
    if (std::isfinite(want.DoubleAt(i))) scale = std::max(scale, std::abs(want.DoubleAt(i)));
  }
  for (int64_t i = 0; i < want.elements(); ++i) {
    const double a = got.DoubleAt(i);
    const double b = want.DoubleAt(i);
    const bool close = IsFloat(want.dtype())
                           ? a == b || (std::isnan(a) && std::isnan(b)) ||
                                 std::abs(a - b) <= Tolerance(want.dtype()) * scale
                           : got.IntAt(i) == want.IntAt(i);
    if (!close)
      FAIL() << "element " << i << " of " << ToString(TypeOf(got)) << " is " << a << ", not " << b;
  }
}

// Copies, each of which ends at a page that must not be touched.
std::vector<Tensor> Fenced(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> copies;
  for (const Tensor& tensor : tensors) {
    const size_t page = sysconf(_SC_PAGESIZE);
    const size_t size = tensor.bytes().size();
    const size_t room = size + -size % page;
    void* start = mmap(nullptr, room + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start, room, PROT_READ | PROT_WRITE) != 0) Bug("no memory");
    const std::shared_ptr<void> owner(start, [=](void* memory) { munmap(memory, room + page); });
    std::byte* data = static_cast<std::byte*>(start) + room - size;
    std::copy_n(tensor.bytes().data(), size, data);
    copies.emplace_back(tensor.dtype(), tensor.dims(), Bytes(data, size, owner));
  }
  return copies;
}

}  // namespace

Tensor RandomTensor(DType dtype, const Dims& dims, std::mt19937& random) {
  Tensor tensor(dtype, dims);
  std::uniform_real_distribution<double> real(-1, 1);
  std::uniform_int_distribution<int> integer(IsSigned(dtype) ? -4 : 0,
                                             dtype == DType::kBool ? 1 : 4);
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    tensor.SetDouble(i, IsFloat(dtype) ? real(random) : integer(random));
  }
  return tensor;
}

std::unique_ptr<Device> FindDevice(const std::string& kind) {
  if (auto board = kind == "cpu" ? FindBoard() : nullptr) return board;
  return OpenLocalDevice("test/" + kind + ":0", {});
}

std::vector<Target> RunnableTargets(const std::string& kind) {
  const Target own = OrThrow(TargetFor(FindDevice(kind)->info()));
  std::vector<Target> targets = {own};
  if (own.gpu) {
    // As on a card that small products fill, which gives them the largest tiles.
    Target card = own;
    card.gpu->fast_shared_memory = true;
    card.gpu->thread_tile = 8;
    card.gpu->threads_to_fill = 4;
    return {own, card, OrThrow(ParseTarget(kind))};
  }
  if (own.architecture != "x86-64") {
    const Target least = OrThrow(ParseTarget(own.architecture));
    if (least.features != own.features) targets.push_back(least);
    return targets;
  }
  // A wider level's schedules run in the host's instructions.
  for (const char* name : {"x86-64-v2", "x86-64-v3", "x86-64-v4"}) {
    Target level = OrThrow(ParseTarget(name));
    if (level.features.size() > own.features.size()) {
      level.features = own.features;
      level.converts_half = own.converts_half;
    }
    if (level.name != own.name) targets.push_back(level);
  }
  // So do NEON's.
  Target& neon = targets.emplace_back(OrThrow(ParseTarget("x86-64-v2")));
  neon.vector_registers = 32;
  neon.multiplies_by_lane = true;
  return targets;
}

absl::StatusOr<Module> CompileText(std::string_view text, const Target& target,
                                   Precision precision) {
  absl::StatusOr<Module> module =
      Compile({Bytes::CopyOf(text)}, {.targets = {target}, .precision = precision});
  if (module.ok()) ExpectValidCode(*module);
  return module;
}

absl::StatusOr<std::vector<Tensor>> RunModule(const Module& module,
                                              const std::vector<Tensor>& inputs) {
  const auto device = FindDevice(module.manifest.variants(0).requirements().kind());
  FERRY_ASSIGN_OR_RETURN(auto executable, device->Load(module, {.threads = 2}));
  FERRY_ASSIGN_OR_RETURN(RunResult result, executable->Run(inputs, {}));
  if (device->info().id() == "test/cpu:0") {
    // An application's tensors may end where its memory does.
    FERRY_RETURN_IF_ERROR(executable->RunInto(Fenced(inputs), Fenced(result.outputs), {}).status());
  }
  return std::move(result.outputs);
}

void ExpectMatchesInterpreter(const Graph& graph, const Module& module,
                              const std::vector<Tensor>& inputs) {
  const absl::StatusOr<std::vector<Tensor>> got = RunModule(module, inputs);
  ASSERT_TRUE(got.ok()) << got.status();
  const std::vector<Tensor> want = Interpret(graph, inputs);
  for (size_t i = 0; i < want.size(); ++i) {
    SCOPED_TRACE("output " + graph.outputs()[i].name);
    ExpectClose((*got)[i], want[i]);
  }
}

void ExpectMatchesInterpreter(const Graph& graph, const Target& target,
                              const std::vector<SymbolValues>& sizes) {
  SCOPED_TRACE(target.name + "\n" + ToString(graph, {.max_constant_elements = 8}));
  const absl::StatusOr<Module> module = CompileText(ToString(graph), target);
  if (!module.ok() && target.gpu && !target.Has("float64") &&
      graph.inputs()[0].value.dtype() == DType::kFloat64) {
    ExpectError(module, absl::StatusCode::kUnimplemented, {"no float64"});
    return;
  }
  ASSERT_TRUE(module.ok()) << module.status();
  std::mt19937 random(1);
  for (const SymbolValues& symbols : sizes) {
    std::vector<Tensor> inputs;
    std::string shapes;
    for (const Graph::Port& port : graph.inputs()) {
      Dims dims;
      for (const Size& size : port.value.shape()) dims.push_back(size.Evaluate(symbols));
      inputs.push_back(RandomTensor(port.value.dtype(), dims, random));
      shapes += ToString(dims);
    }
    SCOPED_TRACE("inputs " + shapes);
    ExpectMatchesInterpreter(graph, *module, inputs);
  }
}

}  // namespace ferry
