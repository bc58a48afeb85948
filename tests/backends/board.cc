#include "tests/backends/board.h"

#include <sys/wait.h>

#include <cstdlib>

#include "common/environment.h"
#include "common/file.h"
#include "common/module_file.h"
#include "common/status.h"
#include "common/temporary_folder.h"
#include "compiler/target/target.h"
#include "device_agents/runtime/signature.h"
#include "rpc/remote.h"

namespace ferry {
namespace {

// Starts the program for each run.
class ExampleProgram : public Executable {
 public:
  explicit ExampleProgram(const Module& module)
      : signature_(OrThrow(Signature::Parse(module.manifest))) {
    OrThrow(SaveModule(module, folder_ / "module"));
  }

  const LoadReport& load_report() const override { return report_; }

  absl::StatusOr<RunResult> Run(std::span<const Tensor> inputs, const CallOptions&) override {
    FERRY_ASSIGN_OR_RETURN(const SymbolValues symbols, signature_.Bind(inputs));
    std::string command =
        "cd " + folder_.path() + " && " + Environment("FERRY_TEST_RUNNER") + " module";
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (const Size& size : signature_.inputs()[i].shape) {
        if (size.constant()) continue;
        absl::StrAppendFormat(&command, " '%s=%d'", ToString(size), size.Evaluate(symbols));
      }
    }
    const size_t files = inputs.size() + signature_.outputs().size();
    for (size_t i = 0; i < files; ++i) {
      if (i < inputs.size()) OrThrow(WriteFile(File(i), inputs[i].bytes().view()));
      command += " " + File(i);
    }
    // NOLINTNEXTLINE(bugprone-command-processor): the variable holds a shell command.
    if (const int status = std::system((command + " >log 2>&1").c_str()); status != 0) {
      const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 2;
      return absl::Status(static_cast<absl::StatusCode>(code),
                          std::string(OrThrow(MapFile(folder_ / "log")).view()));
    }
    RunResult result;
    for (const Port& port : signature_.outputs()) {
      const Bytes contents = OrThrow(MapFile(File(inputs.size() + result.outputs.size())));
      result.outputs.emplace_back(port.dtype, OutputDims(port, symbols),
                                  Bytes::CopyOf(contents.view()));
    }
    return result;
  }

  absl::StatusOr<BenchResult> Bench(std::span<const Tensor>, const BenchOptions&,
                                    const CallOptions&) override {
    return absl::UnimplementedError("the example program takes no times");
  }

 private:
  std::string File(size_t index) const { return folder_ / std::to_string(index); }

  const Signature signature_;
  const TemporaryFolder folder_;
  const LoadReport report_;
};

class ExampleDevice : public Device {
 public:
  ExampleDevice() {
    const Target target = OrThrow(ParseTarget(Environment("FERRY_TEST_TARGET")));
    info_.set_kind("cpu");
    info_.mutable_cpu()->set_architecture(target.architecture);
    info_.mutable_cpu()->mutable_features()->Add(target.features.begin(), target.features.end());
  }

  const proto::DeviceInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<Executable>> Load(const Module& module,
                                                   const LoadOptions&) override {
    return std::make_unique<ExampleProgram>(module);
  }

 private:
  proto::DeviceInfo info_;
};

}  // namespace

std::unique_ptr<Device> FindBoard() {
  if (!Environment("FERRY_TEST_RUNNER").empty()) return std::make_unique<ExampleDevice>();
  const std::string address = Environment("FERRY_TEST_SERVER");
  if (address.empty()) return nullptr;
  const std::unique_ptr<Server> server = OrThrow(Connect({address}));
  return server->Open(OrThrow(server->ListDevices()).devices.at(0));
}

}  // namespace ferry
