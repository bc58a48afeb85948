// The inputs in inputs/TARGET/: sound ones, and those by which a fuzzer found a fault.

#include <filesystem>

#include "common/file.h"
#include "common/status.h"
#include "gmock/gmock.h"
#include "tests/fuzz/targets.h"

namespace ferry::fuzz {
namespace {

class KeptInputs : public testing::TestWithParam<std::string> {};

TEST_P(KeptInputs, AreReadIfSoundAndOtherwiseCauseNoFault) {
  const Target target = MakeTarget(GetParam());
  int sound = 0;
  for (const auto& entry : std::filesystem::directory_iterator(FERRY_FUZZ_INPUTS + GetParam())) {
    const absl::Status status = target(OrThrow(MapFile(entry.path())).view());
    EXPECT_FALSE(absl::IsInternal(status)) << entry.path() << ": " << status;
    if (entry.path().filename().string().starts_with("sound")) {
      EXPECT_EQ(status, absl::OkStatus()) << entry.path();
      ++sound;
    }
  }
  EXPECT_GT(sound, 0);
}

INSTANTIATE_TEST_SUITE_P(Fuzz, KeptInputs,
                         testing::Values("onnx", "text", "module", "arrays", "http", "agent"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace ferry::fuzz
