#include <gmock/gmock.h>

#include <array>
#include <cfenv>
#include <csignal>
#include <filesystem>
#include <thread>
#include <utility>

#include "common/cores.h"
#include "common/file.h"
#include "common/module_file.h"
#include "common/status.h"
#include "common/system_file.h"
#include "common/temporary_folder.h"
#include "device_agents/c_api/ferry.h"
#include "tests/backends/differential.h"

namespace ferry {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kGraph = R"(ferry 1 graph(%x: float32[n,2], %i: int64[3]) {
    %1 = add(%x, %x) %2 = gather(%x, %i; axis=0) return twice = %1, picked = %2 })";

void ExpectFailure(FerryError* error, FerryCode code, const std::string& message) {
  EXPECT_EQ(ferry_error_code(error), code) << ferry_error_message(error);
  EXPECT_THAT(ferry_error_message(error), HasSubstr(message));
  ferry_error_free(error);
}

void ExpectOk(FerryError* error) { ExpectFailure(error, FERRY_OK, ""); }

// The tensors of one run, with n = 2.
struct Call {
  std::array<float, 4> x = {1, 2, 3, 4};
  std::array<int64_t, 3> indices = {1, 0, 1};
  std::array<float, 4> twice{};
  std::array<float, 6> picked{};
  std::array<int64_t, 2> x_shape = {2, 2}, twice_shape = {2, 2}, picked_shape = {3, 2};
  std::array<DLTensor, 2> inputs = {
      {{x.data(), {kDLCPU}, 2, {kDLFloat, 32, 1}, x_shape.data()},
       {indices.data(), {kDLCPU}, 1, {kDLInt, 64, 1}, picked_shape.data()}}};
  std::array<DLTensor, 2> outputs = {
      {{twice.data(), {kDLCPU}, 2, {kDLFloat, 32, 1}, twice_shape.data()},
       {picked.data(), {kDLCPU}, 2, {kDLFloat, 32, 1}, picked_shape.data()}}};

  FerryError* Run(FerryModel* model) {
    return ferry_run(model, inputs.data(), 2, outputs.data(), 2);
  }

  void ExpectRight(FerryModel* model) {
    ExpectOk(Run(model));
    EXPECT_THAT(twice, ElementsAre(2, 4, 6, 8));
    EXPECT_THAT(picked, ElementsAre(3, 4, 1, 2, 3, 4));
  }
};

class CApi : public testing::Test {
 protected:
  ~CApi() override { ferry_model_free(model_); }

  std::string Save(const std::string& target = "host") {
    OrThrow(SaveModule(OrThrow(CompileText(kGraph, OrThrow(ParseTarget(target)))), folder_ / "m"));
    return folder_ / "m";
  }
  void Load(const FerryOptions* options = nullptr) {
    ExpectOk(ferry_load_file(Save().c_str(), options, &model_));
  }

  TemporaryFolder folder_;
  FerryModel* model_ = nullptr;
};

TEST_F(CApi, DescribesAModel) {
  Load();
  ASSERT_EQ(ferry_input_count(model_), 2);
  const FerryTensorInfo& x = *ferry_input(model_, 0);
  EXPECT_STREQ(x.name, "x");
  EXPECT_THAT(std::span(x.shape, x.ndim), ElementsAre(-1, 2));
  EXPECT_THAT(std::span(x.symbols, x.ndim), ElementsAre(testing::StrEq("n"), nullptr));
  EXPECT_EQ(ferry_input(model_, 1)->dtype.bits, 64);
  EXPECT_STREQ(ferry_output(model_, 1)->name, "picked");
  EXPECT_EQ(ferry_output(model_, 2), nullptr);
  EXPECT_EQ(ferry_target(model_), OrThrow(ParseTarget("host")).name);

  Call call;
  call.x_shape[0] = 7;
  call.inputs[0].data = nullptr;
  std::array<int64_t, 2> shape{};
  ExpectOk(ferry_output_shape(model_, call.inputs.data(), 2, 0, shape.data()));
  EXPECT_THAT(shape, ElementsAre(7, 2));
}

TEST_F(CApi, NeedsTheMemoryOnlyWhileItLoads) {
  for (const char* device : {"cpu", "opencl"}) {
    // At an odd address.
    std::string memory =
        "." + std::string(OrThrow(MapFile(Save(*device == 'c' ? "host" : device))).view());
    FerryOptions options = FERRY_DEFAULT_OPTIONS;
    options.device = device;
    ferry_model_free(model_);
    ExpectOk(ferry_load_memory(&memory[1], memory.size() - 1, &options, &model_));
    std::ranges::fill(memory, '\xff');
    Call().ExpectRight(model_);
  }
}

TEST_F(CApi, RefusesWhatItCannotLoad) {
  ExpectFailure(ferry_load_file((folder_ / "none").c_str(), nullptr, &model_), FERRY_NOT_FOUND,
                "none");
  ExpectFailure(ferry_load_file(nullptr, nullptr, &model_), FERRY_INVALID_ARGUMENT, "path");
  ExpectFailure(ferry_load_file(Save("rpi5").c_str(), nullptr, &model_), FERRY_FAILED_PRECONDITION,
                "aarch64");
  std::string contents(OrThrow(MapFile(Save())).view());
  ExpectFailure(ferry_load_memory(contents.data(), 100, nullptr, &model_), FERRY_INVALID_ARGUMENT,
                "truncated");
  FerryOptions options{};
  ExpectFailure(ferry_load_memory(contents.data(), contents.size(), &options, &model_),
                FERRY_INVALID_ARGUMENT, "FERRY_DEFAULT_OPTIONS");
  contents[contents.size() - 200] ^= 1;
  ExpectFailure(ferry_load_memory(contents.data(), contents.size(), nullptr, &model_),
                FERRY_INVALID_ARGUMENT, "damaged");
  EXPECT_EQ(model_, nullptr);
  ExpectFailure(Call().Run(model_), FERRY_INVALID_ARGUMENT, "NULL");
}

TEST_F(CApi, RefusesTensorsThatItCannotUseAsTheyLie) {
  Load();
  std::array<int64_t, 2> strides = {1, 2};
  const auto refused = [&](const std::string& message, const std::function<void(Call&)>& spoil) {
    Call call;
    spoil(call);
    ExpectFailure(call.Run(model_), FERRY_INVALID_ARGUMENT, message);
  };
  refused("input \"x\": it is not dense", [&](Call& c) { c.inputs[0].strides = strides.data(); });
  refused("\"x\"", [](Call& c) { c.inputs[0].dtype.code = kDLInt; });
  refused("4 lanes", [](Call& c) { c.inputs[0].dtype.lanes = 4; });
  refused("kDLCPU", [](Call& c) { c.inputs[0].device.device_type = kDLCUDA; });
  refused("negative", [](Call& c) { c.x_shape[0] = -2; });
  refused("output \"twice\": its data is NULL", [](Call& c) { c.outputs[0].data = nullptr; });
  refused("not aligned", [](Call& c) { c.outputs[0].byte_offset = 2; });
  refused("must be float32[2,2]", [](Call& c) { c.twice_shape[0] = 1; });
  refused("overlaps", [](Call& c) { c.outputs[0].data = c.x.data(); });
  refused("overlaps", [](Call& c) { c.outputs[0].data = &c.picked[2]; });
  refused("index", [](Call& c) { c.indices[0] = 2; });
  ExpectFailure(ferry_run(model_, Call().inputs.data(), 1, nullptr, 0), FERRY_INVALID_ARGUMENT,
                "2 input");

  Call call;
  strides = {2, 1};
  call.inputs[0].strides = strides.data();
  call.inputs[0].data = call.x.data() - 1;
  call.inputs[0].byte_offset = sizeof(float);
  call.ExpectRight(model_);
}

TEST_F(CApi, MakesOutputsWhoseShapesDependOnData) {
  constexpr const char* kPositions = R"(ferry 1 graph(%x: bool[n]) {
      %1 = nonzero(%x; count="#0") %2 = add(%1, %1) return twice = %2, same = %x })";
  for (const char* device : {"cpu", "opencl"}) {
    const Target target = OrThrow(ParseTarget(*device == 'c' ? "host" : device));
    OrThrow(SaveModule(OrThrow(CompileText(kPositions, target)), folder_ / "m"));
    FerryOptions options = FERRY_DEFAULT_OPTIONS;
    options.device = device;
    ExpectOk(ferry_load_file((folder_ / "m").c_str(), &options, &model_));
    EXPECT_THAT(ferry_output(model_, 0)->symbols[1], HasSubstr("#"));

    std::array<uint8_t, 5> x = {0, 1, 0, 1, 1};
    std::array<int64_t, 2> shape = {5};
    const DLTensor input = {x.data(), {kDLCPU}, 1, {FERRY_DL_BOOL, 8, 1}, shape.data()};
    ExpectFailure(ferry_output_shape(model_, &input, 1, 0, shape.data()), FERRY_INVALID_ARGUMENT,
                  "depends on data");
    FerryResults* three = nullptr;
    FerryResults* none = nullptr;
    ExpectOk(ferry_evaluate(model_, &input, 1, &three));
    x = {};
    ExpectOk(ferry_evaluate(model_, &input, 1, &none));
    ferry_model_free(std::exchange(model_, nullptr));

    const DLTensor& twice = *ferry_result(three, 0);
    ASSERT_THAT(std::span(twice.shape, twice.ndim), ElementsAre(1, 3));
    EXPECT_EQ(twice.dtype.bits, 64);
    EXPECT_THAT(std::span(static_cast<int64_t*>(twice.data), 3), ElementsAre(2, 6, 8));
    EXPECT_THAT(std::span(static_cast<uint8_t*>(ferry_result(three, 1)->data), 5),
                ElementsAre(0, 1, 0, 1, 1));
    EXPECT_THAT(std::span(ferry_result(none, 0)->shape, 2), ElementsAre(1, 0));
    EXPECT_EQ(ferry_result(three, 2), nullptr);
    ferry_results_free(three);
    ferry_results_free(none);
  }
}

TEST_F(CApi, EvaluatesAnyModelAndGivesNoResultsOnFailure) {
  Load();
  Call call;
  FerryResults* first = nullptr;
  ExpectOk(ferry_evaluate(model_, call.inputs.data(), 2, &first));
  FerryResults* second = first;
  call.x = {};
  call.indices[0] = 2;
  ExpectFailure(ferry_evaluate(model_, call.inputs.data(), 2, &second), FERRY_INVALID_ARGUMENT,
                "index");
  EXPECT_EQ(second, nullptr);
  EXPECT_EQ(ferry_result(second, 0), nullptr);
  ExpectFailure(ferry_evaluate(model_, call.inputs.data(), 2, nullptr), FERRY_INVALID_ARGUMENT,
                "results");
  EXPECT_THAT(std::span(static_cast<float*>(ferry_result(first, 0)->data), 4),
              ElementsAre(2, 4, 6, 8));
  ferry_results_free(first);
  ferry_results_free(second);
}

TEST_F(CApi, KeepsItsThreadsToTheCoresAndLeavesTheCallerAsItWas) {
  const std::vector<int> allowed = AllowedCores();
  const std::string core = std::to_string(allowed.back());
  const auto caught_signals = [] {
    std::vector<int> caught;
    for (int signal = 1; signal < SIGSYS; ++signal) {
      struct sigaction action{};
      if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_DFL) {
        caught.push_back(signal);
      }
    }
    return caught;
  };
  const std::string path = Save();
  const std::vector<int> caught = caught_signals();
  FerryOptions options = FERRY_DEFAULT_OPTIONS;
  options.cores = core.c_str();
  options.threads = 3;
  options.spin_microseconds = 0;
  ExpectOk(ferry_load_file(path.c_str(), &options, &model_));
  std::fesetround(FE_UPWARD);
  Call().ExpectRight(model_);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(AllowedCores(), allowed);
  EXPECT_EQ(caught_signals(), caught);

  EXPECT_EQ(ferry_threads(model_), 3);
  int pinned = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const std::string status = SystemFile(task.path() / "status").text();
    pinned += status.find("Cpus_allowed_list:\t" + core + "\n") != std::string::npos ? 1 : 0;
  }
  EXPECT_GE(pinned, 2);
}

TEST_F(CApi, ThreadsMayShareAModel) {
  Load();
  std::array<std::jthread, 3> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 200; ++i) Call().ExpectRight(model_);
    });
  }
}

}  // namespace
}  // namespace ferry
