// A model on a device, ready to run: what `ferry run` and Python's Session share.

#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/bench/report.h"
#include "client/model.h"
#include "client/session_state.h"
#include "common/arrays/feeds.h"
#include "common/arrays/output_files.h"
#include "device_agents/runtime/device.h"
#include "device_agents/runtime/signature.h"
#include "proto/profile.pb.h"

namespace ferry {

class History;

struct SessionOptions {
  // Sizes for the model's symbolic dimensions. Inputs must agree with them.
  SymbolValues dims;
  // For "int8", the model must come from quantise/quantise.h.
  std::string precision = "fp32";
  // Tensors of the model that a run gives after its outputs.
  std::vector<std::string> taps;
  // Compiles for the very shapes of each call's inputs: better code, where they seldom change.
  bool exact_shapes = false;
  // Inputs that are fed, on the device, by outputs of the run before.
  StateNames state;
  LoadOptions load;
  // Its `cancelled` also stops compiling and uploading.
  CallOptions call;
  decltype(CompileOptions::on_progress) on_compile;
  // Where benchmarks are recorded, if anywhere; and the release of the device's agent.
  std::shared_ptr<History> history;
  std::string agent_version;
};

struct Outputs {
  // In the model's order, less the state that was not asked for.
  NamedTensors tensors;
  // How the module that ran was loaded.
  LoadReport load;
  absl::Duration device_time;
};

// Safe to use from several threads.
class Session {
 public:
  // The most modules that a session keeps loaded, when it compiles for values or exact shapes.
  static constexpr size_t kMaxPrograms = 8;

  // Compiles for exactly `device`, through the host's cache, and loads the result. If that takes
  // the values or shapes of inputs, it is left to the calls that bring them. A call whose sizes
  // break what the compiler assumed of the symbols gets a module of its own.
  static absl::StatusOr<std::unique_ptr<Session>> Create(Model model,
                                                         std::unique_ptr<Device> device,
                                                         SessionOptions options);

  const std::vector<Port>& inputs() const { return interface_.inputs; }
  const std::vector<Port>& outputs() const { return interface_.outputs; }
  const proto::DeviceInfo& device() const { return device_->info(); }
  const SessionOptions& options() const { return options_; }

  // For a check, which runs other forms of the model beside this one: the device, and how the model
  // is compiled for exactly these feeds. The second throws Error.
  Device& mutable_device() { return *device_; }
  CompileOptions ExactOptions(const Feeds& feeds) const;

  // Neither keeps a reference to the feeds, and a feed for a state sets it first. An output that is
  // state comes back only if `fetched` names it.
  absl::StatusOr<Outputs> Run(const Feeds& feeds, const std::vector<std::string>& fetched = {});
  // Makes up the inputs that are absent, with a warning. The state does not move on. `model` is
  // the report's, and a `label` needs a history.
  absl::StatusOr<BenchReport> Bench(Feeds feeds, const BenchOptions& options,
                                    const std::string& model = "", const std::string& label = "");
  // The same, for the time of each kernel. `runs` is as for Executable::Profile().
  absl::StatusOr<proto::Profile> Profile(Feeds feeds, int runs, const std::string& model = "");

  // As SessionState's, by the names of inputs. A value that is set goes to the device with the next
  // call.
  absl::Status ResetState();
  absl::Status SetState(const Feeds& values);
  absl::StatusOr<Tensor> GetState(const std::string& input);

  // For Create(), which alone can finish the object.
  struct Passkey;
  Session(const Passkey&, std::unique_ptr<Device> device, SessionOptions options);

 private:
  // A loaded module.
  struct Program {
    std::string key;
    ModelInterface interface;
    // With the checks of the module's first variant.
    Signature signature;
    std::shared_ptr<Executable> executable;
    // The inputs that are not state.
    std::vector<Port> passed;
    std::string module_hash;
    std::string compiler_version;
    // It has no blobs unless there is a history to keep them.
    Module module;

    absl::StatusOr<SymbolValues> Bind(const Feeds& feeds) const {
      return signature.Bind(InOrder(interface.inputs, feeds));
    }
  };

  // These throw Error.
  Outputs RunWithState(Feeds feeds, const std::vector<std::string>& fetched);
  // What a branch or a loop assumes of the sizes is tested only when the run reaches it. If that
  // fails, this runs again with a program for exactly these sizes.
  Outputs RunOrRefit(const Program& program, const Feeds& feeds,
                     const std::vector<std::string>& fetched);
  Outputs RunOn(const Program& program, const Feeds& feeds,
                const std::vector<std::string>& fetched);
  // Makes up the absent inputs, and gives their names.
  std::pair<std::shared_ptr<const Program>, std::vector<std::string>> ProgramToTime(Feeds& feeds);
  // Completes the feeds, and has the program that suits them hold the state.
  std::shared_ptr<const Program> TakeUpState(Feeds& feeds);
  std::unique_lock<std::timed_mutex> StateTurn();
  void Adopt(Model model);
  void AdoptSource(const ModelSource& source);
  std::shared_ptr<const Program> ProgramFor(const Feeds& feeds);
  // Null if it is not loaded, and the model's file has changed.
  std::shared_ptr<const Program> ProgramWith(const CompileOptions& options);
  std::optional<ModelSource> Source() const;
  // The inputs whose values the compiler needs.
  Feeds FixedInputs(const Feeds& feeds) const;
  // Adds what is the same for every call.
  CompileOptions Completed(CompileOptions options) const;
  Module Compiled(const ModelSource& source, CompileOptions options) const;
  std::shared_ptr<const Program> Load(const Module& module, std::string key);
  void StopIfCancelled() const;

  std::unique_ptr<Device> device_;
  SessionOptions options_;
  ModelInterface interface_;
  // The program for all sizes, if one could be made before any call.
  std::shared_ptr<const Program> general_;
  // Kept only if calls may have to compile. If they probably will not, a file is not held in
  // memory, but read again, and must then have this hash.
  std::optional<ModelSource> source_;
  std::optional<std::string> file_hash_;

  std::timed_mutex state_mutex_;  // Held for the whole of a call that has state.
  std::optional<SessionState> state_;

  std::mutex mutex_;
  std::list<std::shared_ptr<const Program>> programs_;  // The latest used first.
};

}  // namespace ferry
