#include "tests/device_agents/vulkan/validation.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "absl/strings/str_join.h"
#include "common/file.h"
#include "common/status.h"
#include "common/temporary_folder.h"
#include "device_agents/runtime/devices.h"

namespace ferry {
namespace {

class FailOnMessages : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    const std::string messages = TakeValidationMessages();
    if (!messages.empty()) ADD_FAILURE() << "the validation layer says:\n" << messages;
  }
};

// The layer is set up through the environment, so the code under test is as users have it. It logs
// to a pipe, as each process would truncate a file.
class Validation {
 public:
  Validation() {
    const std::string log = folder_ / "messages";
    if (mkfifo(log.c_str(), 0600) != 0) OrThrow(SystemError(errno, "cannot make " + log));
    log_ = FileDescriptor(open(log.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
    // The layer drops a message after its tenth time, so it will not fill this.
    fcntl(log_.get(), F_SETPIPE_SZ, 1 << 20);
    OrThrow(WriteFile(
        folder_ / "vk_layer_settings.txt",
        "khronos_validation.enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT\n"
        "khronos_validation.disables = "
        "VK_VALIDATION_FEATURE_DISABLE_SHADER_VALIDATION_CACHING_EXT\n"
        "khronos_validation.report_flags = error,warn,perf\n"
        "khronos_validation.duplicate_message_limit = 10\n"
        "khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG\n"
        "khronos_validation.log_filename = " +
            log + "\n"));
    setenv("VK_LAYER_SETTINGS_PATH", folder_.path().c_str(), /*overwrite=*/1);
    setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation", /*overwrite=*/1);
    setenv("FERRY_CACHE_DIR", (folder_ / "cache").c_str(), /*overwrite=*/0);
    testing::UnitTest::GetInstance()->listeners().Append(new FailOnMessages);

    const FoundDevices found = LocalDevices("vulkan", "test", {});
    if (found.devices.empty()) {
      missing_ = absl::StrJoin(found.notes, "; ");
    } else if (dlopen("libVkLayer_khronos_validation.so", RTLD_LAZY | RTLD_NOLOAD) == nullptr) {
      missing_ = "the validation layer is not loaded; install it (vulkan-validationlayers)";
    }
  }

  const std::optional<std::string>& missing() const { return missing_; }

  std::string Take() const {
    std::string messages;
    std::array<char, 4096> piece;
    for (ssize_t count = 0; (count = read(log_.get(), piece.data(), piece.size())) > 0;) {
      messages.append(piece.data(), count);
    }
    return messages;
  }

 private:
  TemporaryFolder folder_;
  FileDescriptor log_;
  std::optional<std::string> missing_;
};

const Validation& TheValidation() {
  static const Validation kValidation;
  return kValidation;
}

}  // namespace

std::optional<std::string> StartValidatedVulkan() {
  const std::optional<std::string>& missing = TheValidation().missing();
  // A fatal failure, so that a test whose SetUp() calls this does not run.
  if (missing && std::getenv("CI") != nullptr)
    [&] { FAIL() << "CI must have Vulkan: " << *missing; }();
  return missing;
}

std::string TakeValidationMessages() { return TheValidation().Take(); }

}  // namespace ferry
