#include "tests/compiler/codegen/ptxas.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/match.h"
#include "common/file.h"
#include "common/status.h"
#include "tests/common/temporary_folder.h"

namespace ferry {

bool HasPtxas() { return !std::string_view(FERRY_PTXAS).empty(); }

void ExpectAssembles(const Module& module) {
  using testing::HasSubstr;
  const proto::Variant& variant = module.manifest.variants(0);
  const TemporaryFolder folder;
  OrThrow(WriteFile(folder / "in.ptx", module.blobs[variant.code_blob()].view()));
  // CUDA 13 makes code for nothing older, but still holds the PTX to its own version and target.
  const std::string gpu = std::max<std::string>(variant.requirements().features(0), "sm_75");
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

}  // namespace ferry
