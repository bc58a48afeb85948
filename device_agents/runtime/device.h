// The interface of every back end, local or remote: a Device loads a module into an Executable,
// which runs and times it.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/module.h"
#include "common/tensor.h"
#include "proto/device.pb.h"

namespace ferry {

// An output that stays on the device, and is an input of the next run. Both are places in the
// manifest.
struct StateLink {
  uint32_t input;
  uint32_t output;
};

struct LoadOptions {
  // 0 uses every core that the device's process may use.
  int threads = 0;
  // Told how an upload is going, on the calling thread. Local devices never call it.
  std::function<void(int64_t sent_bytes, int64_t total_bytes)> on_upload;
  // Calls neither take these inputs nor give these outputs. Each must be written before a run.
  std::vector<StateLink> state;
  // What a server's list of jobs calls the model.
  std::string title;
  // As CallOptions::cancelled, while a server is waited for.
  std::function<bool()> cancelled;
};

struct LoadReport {
  // The variant that the device chose.
  std::string target;
  int threads = 0;
  // Code and weights that the device lacked.
  int64_t uploaded_bytes = 0;
  // Of getting them there, by way of any hub.
  absl::Duration upload_time;
  // On the device, after any upload.
  absl::Duration load_time;
};

// Where a call stands in a server's queue.
struct QueuePlace {
  std::string job;
  // The jobs that it waits for; 0 once it has its turn.
  int place = 0;
  // The first few of those, for people: "ada's bench of resnet50.onnx".
  std::vector<std::string> ahead;
};

struct CallOptions {
  // The limit on one execution; passing it gives kDeadlineExceeded.
  absl::Duration timeout = absl::InfiniteDuration();
  // The limit on waiting for a device that others are using.
  absl::Duration queue_timeout = absl::InfiniteDuration();
  // Polled on the calling thread while the call lasts; true ends it with kCancelled.
  std::function<bool()> cancelled;
  // Told on the calling thread whenever that changes. Local devices never call it.
  std::function<void(const QueuePlace&)> on_queue;
};

struct RunResult {
  // In the order of the manifest's outputs.
  std::vector<Tensor> outputs;
  absl::Duration device_time;
  // In a server's queue.
  absl::Duration queue_time;
};

// The state of a device after a batch of samples. What it has no sensor for is absent.
struct Conditions {
  // The count of samples so far, and the time since sampling began.
  int64_t samples = 0;
  absl::Duration elapsed;
  std::optional<double> temperature_c;
  std::optional<double> clock_mhz;
  // How many of a CPU's cores other programs kept busy since the reading before.
  std::optional<double> other_load;
};

struct BenchOptions {
  // Exactly this many samples. With 0, sampling stops once the 95% interval of the median lies
  // within `precision` of the median on both sides, or when `max_time` is up.
  int runs = 0;
  double precision = 0.01;
  absl::Duration max_time = absl::Seconds(10);
  // Untimed runs fill this time first, and there is always at least one.
  absl::Duration warm_up = absl::Milliseconds(200);
  // Samples start this many times a second; with 0, back to back.
  double rate_hz = 0;
  // Unless it is 0, sampling lasts this long, and `runs` must be 0.
  absl::Duration duration;
  // Given the device's state just before each batch of samples, if anything is known of it.
  std::function<void(const Conditions&)> on_conditions;
  // Given new samples, in milliseconds, as they are taken. Runs on the calling thread.
  std::function<void(std::span<const double> samples_ms)> on_samples;
};

struct BenchResult {
  std::vector<double> samples_ms;
  std::vector<Conditions> conditions;
  // The first warm-up run.
  absl::Duration first_run;
  // The most memory that the executable held at once: weights, arena, inputs and outputs.
  int64_t peak_memory_bytes = 0;
  // In a server's queue.
  absl::Duration queue_time;
};

// One launch of the program, over all its calls in a run.
struct StepProfile {
  absl::Duration time;
  int64_t calls = 0;
  double flops = 0;
  double bytes = 0;
};

// Each time is a mean over the middle half of the runs.
struct ProfileResult {
  std::vector<StepProfile> steps;
  // What a branch, a loop or a serial operator takes beside the launches.
  absl::Duration control_time;
  // Of runs whose launches are not timed, which take turns with the others.
  absl::Duration total_time;
  // Of each kind.
  int runs = 0;
};

// Calls may come from several threads, and take turns. Inputs are in the order of the manifest's,
// and are checked against it.
class Executable {
 public:
  virtual ~Executable() = default;

  virtual const LoadReport& load_report() const = 0;
  virtual absl::StatusOr<RunResult> Run(std::span<const Tensor> inputs,
                                        const CallOptions& options) = 0;
  // As Run(), into the caller's own tensors, which must have the outputs' types and shapes and
  // overlap nothing. Returns the device's time.
  virtual absl::StatusOr<absl::Duration> RunInto(std::span<const Tensor> /*inputs*/,
                                                 std::span<const Tensor> /*outputs*/,
                                                 const CallOptions& /*options*/) {
    return absl::UnimplementedError("this device cannot write to the caller's tensors");
  }
  virtual absl::StatusOr<BenchResult> Bench(std::span<const Tensor> inputs,
                                            const BenchOptions& bench,
                                            const CallOptions& options) = 0;
  // Times each launch of the chosen variant. With 0 `runs`, it takes a couple of seconds.
  virtual absl::StatusOr<ProfileResult> Profile(std::span<const Tensor> /*inputs*/, int /*runs*/,
                                                const CallOptions& /*options*/) {
    return absl::UnimplementedError("this device cannot time single steps");
  }

  // `link` is an index in LoadOptions::state. Only a run that succeeds moves the state on, and
  // timing does not. Once it is lost, as with a worker, calls that need it give kDataLoss until it
  // is written again.
  virtual absl::Status WriteState(size_t /*link*/, const Tensor& /*value*/,
                                  const CallOptions& /*options*/) {
    return absl::UnimplementedError("this device cannot hold state");
  }
  virtual absl::StatusOr<Tensor> ReadState(size_t /*link*/, const CallOptions& /*options*/) {
    return absl::UnimplementedError("this device cannot hold state");
  }
};

// The error for state that was lost, because of `cause`.
inline absl::Status StateLost(const std::string& cause) {
  return absl::DataLossError("the state that the device held is lost, as " + cause +
                             "; reset it, or set all of it again");
}

class Device {
 public:
  virtual ~Device() = default;

  virtual const proto::DeviceInfo& info() const = 0;
  // Takes the best variant that the device can run; if there is none, the error names what the
  // device lacks. The result needs neither the module nor the device to stay alive.
  virtual absl::StatusOr<std::unique_ptr<Executable>> Load(const Module& module,
                                                           const LoadOptions& options) = 0;
};

}  // namespace ferry
