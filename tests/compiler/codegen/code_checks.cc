#include "tests/compiler/codegen/code_checks.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <spirv-tools/libspirv.hpp>

#include "absl/strings/match.h"
#include "common/file.h"
#include "common/status.h"
#include "common/temporary_folder.h"

namespace ferry {
namespace {

void ExpectAssembles(const Module& module) {
  using testing::HasSubstr;
  const proto::Variant& variant = module.manifest.variants(0);
  const TemporaryFolder folder;
  OrThrow(WriteFile(folder / "in.ptx", module.blobs[variant.code_blob()].view()));
  // CUDA 13 makes code for nothing older, but still holds the PTX to its own version and target.
  const std::string gpu = std::max<std::string>(variant.requirements().features(0), "sm_75");
  // NOLINTNEXTLINE(bugprone-command-processor): every word is the test's own.
  const int status = std::system(
      absl::StrFormat("cd '%s' && '%s' --verbose --warning-as-error --gpu-name %s in.ptx >log 2>&1",
                      folder.path(), FERRY_PTXAS, gpu)
          .c_str());
  const std::string log(OrThrow(MapFile(folder / "log")).view());
  ASSERT_EQ(status, 0) << log;
  for (const proto::Kernel& kernel : variant.kernels()) {
    std::string expected = "Function properties for " + kernel.name() + "\n";
    if (absl::StrContains(kernel.name(), "packed_")) {
      expected += "    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads";
    }
    EXPECT_THAT(log, HasSubstr(expected));
  }
}

// With the library behind spirv-val.
void ExpectValidShaders(const Module& module) {
  const proto::Variant& variant = module.manifest.variants(0);
  spvtools::SpirvTools tools(SPV_ENV_VULKAN_1_1);
  std::string log;
  tools.SetMessageConsumer([&](auto, auto, auto, const char* message) { log += message; });
  for (const proto::Kernel& kernel : variant.kernels()) {
    std::vector<uint32_t> words(kernel.code_bytes() / 4);
    std::memcpy(words.data(), module.blobs[variant.code_blob()].data() + kernel.code_offset(),
                kernel.code_bytes());
    EXPECT_TRUE(tools.Validate(words)) << kernel.name() << ": " << log;
  }
}

}  // namespace

bool HasPtxas() { return access(FERRY_PTXAS, X_OK) == 0; }

void ExpectValidCode(const Module& module) {
  const proto::Variant& variant = module.manifest.variants(0);
  if (variant.kernels().empty()) return;
  if (variant.requirements().kind() == "vulkan") ExpectValidShaders(module);
  if (variant.requirements().kind() == "cuda" && HasPtxas()) ExpectAssembles(module);
}

}  // namespace ferry
