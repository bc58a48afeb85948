#include "client/check/check.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "client/fleet.h"
#include "common/status.h"
#include "common/temporary_folder.h"
#include "compiler/reference.h"

namespace ferry {
namespace {

using testing::ElementsAre;

// Each product's weights are of one value, which nothing else in the module has.
constexpr std::string_view kLayers = R"(ferry 1 graph(%x: float32[n,2]) {
    %w1 = constant(value=float32[2,2]{0.25, 0.25, 0.25, 0.25})
    %w2 = constant(value=float32[2,2]{0.75, 0.75, 0.75, 0.75})
    %w3 = constant(value=float32[2,2]{1.25, 1.25, 1.25, 1.25})
    %first = matmul(%x, %w1) %first_act = tanh(%first)
    %second = matmul(%first_act, %w2) %second_act = relu(%second)
    %third = matmul(%second_act, %w3)
    return y = %third })";

// The host's CPU, except that it misreads one weight, so one kernel of any module is wrong.
class FaultyDevice : public Device {
 public:
  FaultyDevice(float weight, float read_as) : weight_(weight), read_as_(read_as) {}

  const proto::DeviceInfo& info() const override { return cpu_->info(); }

  absl::StatusOr<std::unique_ptr<Executable>> Load(const Module& module,
                                                   const LoadOptions& options) override {
    Module misread = module;
    for (const proto::Buffer& buffer : module.manifest.variants(0).buffers()) {
      if (!buffer.has_constant()) continue;
      Bytes& blob = misread.blobs[buffer.constant().blob()];
      blob = Bytes::CopyOf(blob.view());
      const std::span floats(reinterpret_cast<float*>(blob.mutable_data()), blob.size() / 4);
      std::ranges::replace(floats, weight_, read_as_);
    }
    return cpu_->Load(misread, options);
  }

 private:
  std::unique_ptr<Device> cpu_ = OrThrow(OpenDevice({}, "cpu"));
  float weight_;
  float read_as_;
};

CheckReport CheckWhereMisread(float weight, float read_as) {
  const TemporaryFolder cache;
  setenv("FERRY_CACHE_DIR", (cache / "").c_str(), 1);
  const Model model = OrThrow(ParseModel(kLayers));
  const auto session =
      OrThrow(Session::Create(model, std::make_unique<FaultyDevice>(weight, read_as), {}));
  const Feeds feeds = {{"x", Tensor::FromDoubles(DType::kFloat32, {3, 2}, {1, 2, 3, -1, 0, 0.5})}};
  return OrThrow(CheckRun(model, *session, feeds, OrThrow(session->Run(feeds)).tensors, {}));
}

TEST(Check, PassesASoundDevice) {
  const CheckReport report = CheckWhereMisread(0.75, 0.75);
  EXPECT_TRUE(report.ok());
  EXPECT_EQ(DescribeProblems(report), "");
}

TEST(Check, NamesTheFusedKernelThatIsWrongAndNotThoseAfterIt) {
  EXPECT_THAT(CheckWhereMisread(0.25, 0.26).culprit.value().nodes,
              ElementsAre("first", "first_act"));
  EXPECT_THAT(CheckWhereMisread(0.75, 0.76).culprit.value().nodes,
              ElementsAre("second", "second_act"));
  const CheckReport last = CheckWhereMisread(1.25, NAN);
  EXPECT_FALSE(last.ok());
  EXPECT_THAT(last.culprit.value().nodes, ElementsAre("third"));
  EXPECT_THAT(last.diagnosis, testing::HasSubstr("is NaN, not"));
}

TEST(Check, TheReferenceHasAKernelForEachNodeAndPacksNothing) {
  const Module module = CompileReference({Bytes::CopyOf(kLayers)}, {}).module;
  std::vector<std::string> nodes;
  for (const proto::Step& step : module.manifest.variants(0).program()) {
    ASSERT_EQ(step.launch().nodes_size(), 1);
    nodes.push_back(step.launch().nodes(0));
  }
  EXPECT_THAT(nodes, ElementsAre("first", "first_act", "second", "second_act", "third"));
  for (const proto::Kernel& kernel : module.manifest.variants(0).kernels()) {
    EXPECT_THAT(kernel.name(), testing::Not(testing::HasSubstr("packed")));
  }
}

}  // namespace
}  // namespace ferry
