// Targets as data. Passes and kernel generators read these fields, and never branch on a name.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/dtype.h"

namespace ferry {

namespace proto {
class DeviceInfo;
}

struct GpuTarget {
  // As GpuLimits in proto/device.proto.
  int workgroup_size = 0;
  int shared_bytes = 0;
  int bindings = 0;
  int64_t binding_bytes = 0;
  int64_t loop_trips = 0;

  // A launch can see just a part of a buffer, so a tensor may be larger than `binding_bytes`.
  bool has_windows = false;
  // The threads that can exchange values by loop::Shuffle, or 0.
  int warp_size = 0;
  // For CUDA, each with its minor number as the last digit: 87 is sm_87, and 74 is PTX 7.4.
  int compute_capability = 0;
  int ptx_version = 0;

  bool fast_shared_memory = false;
  // The next stage of a contraction's operands is fetched while the last is multiplied.
  bool double_buffers = false;
  // The side of the square of sums that one thread should keep in a contraction.
  int thread_tile = 0;
  // A kernel with fewer threads than this leaves the device partly idle.
  int64_t threads_to_fill = 0;
};

// The best instruction for sums of products of 8-bit integers.
enum class IntegerDot : uint8_t {
  kWidening,       // One 16-bit product into each 32-bit sum.
  kPairs,          // Two.
  kUnsignedBytes,  // Four, of unsigned bytes by signed ones.
  kSignedBytes,    // Four, of signed bytes.
  kMatrices,       // The same, and also a 2x8 matrix of them by an 8x2 one.
};

struct Target {
  // As users write it: "x86-64-v3".
  std::string name;
  // What a device must be and have, in the terms of proto/device.proto.
  std::string kind;
  std::string architecture;
  std::vector<std::string> features;

  // Empty if LLVM does not make the code.
  std::string llvm_triple;

  // It has instructions that convert between float16 and float32, and that round to whole numbers.
  bool converts_half = false;
  bool rounds = true;
  IntegerDot integer_dot = IntegerDot::kWidening;

  // If there is one, the fields below it are unused.
  std::optional<GpuTarget> gpu;

  // The processor whose timings LLVM schedules for, and switches for its code generator and for
  // lld. None adds instructions to `features`.
  std::string llvm_tune_cpu;
  std::string llvm_tune_feature;
  std::string lld_option;

  // Also the width of an index.
  int address_bits = 64;
  int vector_bytes = 0;
  int vector_registers = 0;
  // One instruction multiplies and adds, and it can take a factor from any lane of a vector.
  bool multiplies_and_adds = true;
  bool multiplies_by_lane = false;
  // The cycles that a load takes from the arithmetic, even when loads keep up.
  double load_cost = 0.05;
  int64_t l1_bytes = 0;
  int64_t l2_bytes = 0;

  // For any kind: the configs that were found to be fastest, as text, by TuningKey().
  std::map<std::string, std::string> tuning;

  bool Has(std::string_view feature) const;
  int Lanes(DType dtype) const { return vector_bytes / ByteWidth(dtype); }
};

// The target that a user names: "host", "aarch64:cortex-a76", "rpi5", "vulkan", "cuda:sm_87". An
// unknown name lists the nearest.
absl::StatusOr<Target> ParseTarget(std::string_view name);

// The best target that the device runs, with the device's own caches or limits.
absl::StatusOr<Target> TargetFor(const proto::DeviceInfo& device);

}  // namespace ferry
