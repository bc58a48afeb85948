// Loading, running and timing through an agent, and the requests that it refuses.

#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "common/hash.h"
#include "rpc/connection.h"
#include "tests/device_agents/agent/agent_fixture.h"

namespace ferry {
namespace {

using absl::StatusCode;
using testing::IsEmpty;

constexpr int64_t kMiB = 1 << 20;

int64_t BlobBytes(const Module& module) {
  int64_t total = 0;
  for (const Bytes& blob : module.blobs) total += static_cast<int64_t>(blob.size());
  return total;
}

Tensor RandomBits(DType dtype, int64_t elements) {
  Tensor tensor(dtype, {elements});
  std::mt19937_64 random(elements);
  // A block of prime length, so that no two chunks are equal.
  std::string block(100'003, '\0');
  for (char& byte : block) byte = static_cast<char>(random());
  for (size_t at = 0; at < tensor.bytes().size(); at += block.size()) {
    block.copy(reinterpret_cast<char*>(tensor.mutable_data()) + at, tensor.bytes().size() - at);
  }
  return tensor;
}

TEST_F(AgentTest, DescribesItsCpu) {
  Start({"--label", "room=lab", "--label", "rack=a=1"});
  const proto::DeviceInfo& info = device_->info();
  EXPECT_EQ(info.id(), "board/cpu:0");
  EXPECT_EQ(info.target(), CopyModule().manifest.variants(0).target());
  EXPECT_EQ(info.labels().at("room"), "lab");
  EXPECT_EQ(info.labels().at("rack"), "a=1");
  EXPECT_FALSE(info.busy());
}

TEST_F(AgentTest, RunsAModuleAtAnySize) {
  const auto add = Load(AddModule({10, 20}));
  EXPECT_EQ(add->load_report().threads, 1);
  EXPECT_EQ(add->load_report().target, device_->info().target());
  const RunResult result = OrThrow(add->Run(Floats({1, 2, 3}), {}));
  EXPECT_TRUE(result.outputs == Floats({11, 22, 13}));
  EXPECT_GT(result.device_time, absl::ZeroDuration());
  EXPECT_TRUE(OrThrow(add->Run(Floats({}), {})).outputs == Floats({}));
}

TEST_F(AgentTest, UploadsOnlyWhatItLacksEvenAfterARestart) {
  const Module module = AddModule(std::vector<float>(kMiB + 1, 1));
  std::vector<int64_t> progress;
  const auto on_upload = [&](int64_t sent, int64_t total) {
    EXPECT_EQ(total, BlobBytes(module));
    progress.push_back(sent);
  };
  const auto uploaded = [&] {
    return OrThrow(device_->Load(module, {.on_upload = on_upload}))->load_report().uploaded_bytes;
  };
  EXPECT_EQ(uploaded(), BlobBytes(module));
  // The code, and five chunks of weights.
  ASSERT_EQ(progress.size(), 6);
  EXPECT_EQ(progress.back(), BlobBytes(module));
  EXPECT_EQ(uploaded(), 0);
  Start();
  EXPECT_EQ(uploaded(), 0);
  EXPECT_EQ(progress.size(), 6);
  EXPECT_EQ(Load(AddModule({1, 2}))->load_report().uploaded_bytes, 8);
}

TEST_F(AgentTest, ReplacesADamagedCacheEntry) {
  const Module module = AddModule({10});
  Load(module);
  std::ofstream(cache_ / ("blobs-0/" + module.manifest.blobs(1).hash())) << "junk";
  const auto add = Load(module);
  EXPECT_EQ(add->load_report().uploaded_bytes, 4);
  EXPECT_TRUE(OrThrow(add->Run(Floats({1}), {})).outputs == Floats({11}));
}

TEST_F(AgentTest, CarriesLargeTensorsIntactBothWays) {
  const auto copy = Load(CopyBytesModule());
  for (const int64_t bytes : {kMiB, kMiB + 1, 4 * kMiB - 1, 4 * kMiB, 4 * kMiB + 1,
                              int64_t{94'000'000}, int64_t{200'000'000}}) {
    const std::vector inputs = {RandomBits(DType::kUInt8, bytes)};
    EXPECT_TRUE(OrThrow(copy->Run(inputs, {})).outputs == inputs) << bytes;
  }
}

TEST_F(AgentTest, StreamsSamplesWhileABenchmarkHoldsTheDevice) {
  std::vector<double> streamed;
  bool busy_at_first = false;
  const auto on_samples = [&](std::span<const double> samples) {
    if (streamed.empty()) busy_at_first = Busy();
    streamed.insert(streamed.end(), samples.begin(), samples.end());
  };
  const BenchResult result = OrThrow(
      Load(SlowModule())
          ->Bench(Floats(std::vector<double>(10)), {.runs = 101, .on_samples = on_samples}, {}));
  EXPECT_EQ(result.samples_ms.size(), 101);
  EXPECT_EQ(streamed, result.samples_ms);
  EXPECT_TRUE(busy_at_first);
  EXPECT_FALSE(Busy());
  EXPECT_GT(result.first_run, absl::ZeroDuration());
  EXPECT_GE(result.peak_memory_bytes, 80);
}

TEST_F(AgentTest, BenchmarksWithInputsThatComeInChunks) {
  const std::vector inputs = {RandomBits(DType::kFloat32, kMiB)};
  const BenchResult result =
      OrThrow(Load(CopyModule())->Bench(inputs, {.runs = 3, .warm_up = absl::ZeroDuration()}, {}));
  EXPECT_EQ(result.samples_ms.size(), 3);
  EXPECT_GE(result.peak_memory_bytes, 8 * kMiB);
}

TEST_F(AgentTest, GivesEachOfManyCallersItsOwnAnswer) {
  const auto shared = Load(AddModule({0.5}));
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 7; ++caller) {
    callers.emplace_back([&, x = static_cast<double>(caller)] {
      const auto own = Load(AddModule({static_cast<float>(x)}));
      for (int i = 0; i < 20; ++i) {
        EXPECT_TRUE(OrThrow(own->Run(Floats({1}), {})).outputs == Floats({x + 1}));
        EXPECT_TRUE(OrThrow(shared->Run(Floats({x}), {})).outputs == Floats({x + 0.5}));
      }
    });
  }
}

TEST_F(AgentTest, KeepsTheWorkerAfterBadInput) {
  const auto gather = Load(GatherModule({5, 6}));
  const std::vector<pid_t> workers = Workers();
  const auto run = [&](int64_t index) {
    return gather->Run(std::vector{Tensor::FromInts(DType::kInt64, {1}, {index})}, {});
  };
  ExpectError(run(2), StatusCode::kInvalidArgument, {"out of range"});
  ExpectError(gather->Run(std::vector{RandomBits(DType::kFloat32, kMiB)}, {}),
              StatusCode::kInvalidArgument, {"int64"});
  EXPECT_TRUE(OrThrow(run(1)).outputs == Floats({6}));
  EXPECT_EQ(Workers(), workers);
}

TEST_F(AgentTest, RefusesAModuleForAnotherCpuBeforeAnyUpload) {
  Module module = CopyModule();
  module.manifest.mutable_variants(0)->mutable_requirements()->add_features("avx9000");
  ExpectError(device_->Load(module, {}), StatusCode::kFailedPrecondition, {"avx9000"});
  EXPECT_TRUE(std::filesystem::is_empty(cache_ / "blobs-0"));
}

TEST_F(AgentTest, UploadsOnlyTheVariantThatItWillRun) {
  Module module = AddModule({1, 2, 3});
  module.manifest.mutable_variants(0)->mutable_requirements()->add_features("avx9000");
  *module.manifest.add_variants() = CopyModule().manifest.variants(0);
  const auto copy = Load(module);
  EXPECT_EQ(copy->load_report().uploaded_bytes, module.blobs[0].size());
  ExpectCopies(*copy);
}

TEST_F(AgentTest, RefusesAModuleThatIsDamagedOrTooLarge) {
  Start({"--cache-size", "1M"});
  ExpectError(device_->Load(AddModule(std::vector<float>(kMiB)), {}),
              StatusCode::kResourceExhausted, {"holds 1048576", "--cache-size"});
  Module module = AddModule({1});
  module.blobs[1] = Bytes::CopyOf("junk");
  ExpectError(device_->Load(module, {}), StatusCode::kInvalidArgument, {"damaged"});
  module.manifest.mutable_blobs(1)->set_hash("../x");
  ExpectError(device_->Load(module, {}), StatusCode::kInvalidArgument, {"../x"});
  ExpectServing();
}

TEST_F(AgentTest, AFailureInTheMiddleOfAnUploadReachesTheClient) {
  Module module = AddModule(std::vector<float>(16 * kMiB));
  module.manifest.mutable_blobs(0)->set_hash(Sha256("other code"));
  ExpectError(device_->Load(module, {}), StatusCode::kInvalidArgument, {"damaged"});
}

TEST_F(AgentTest, RefusesInputsOverItsLimit) {
  Start({"--max-input-size", "4M"});
  const auto copy = Load(CopyModule());
  ExpectError(copy->Run(std::vector{RandomBits(DType::kFloat32, kMiB + 1)}, {}),
              StatusCode::kResourceExhausted,
              {"need 4194308", "4194304 are available", "--max-input-size"});
  EXPECT_TRUE(copy->Run(std::vector{RandomBits(DType::kFloat32, kMiB)}, {}).ok());
}

// Sends what the real client never would.
class AgentProtocolTest : public AgentTest, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override { GetParam() ? StartBehindHub() : Start(); }

  using Request = proto::SessionRequest;

  static Request Hello() {
    Request request;
    *request.mutable_hello() = OwnVersions();
    return request;
  }

  static Request LoadRequest() {
    Request request;
    request.mutable_load()->set_device("board/cpu:0");
    request.mutable_load()->set_module_format(kModuleFormatVersion);
    *request.mutable_load()->mutable_manifest() = CopyModule().manifest;
    return request;
  }

  static Request RunRequest(const std::string& dtype, int64_t elements, const std::string& data) {
    Request request;
    proto::TensorData& input = *request.mutable_run()->add_inputs();
    input.set_dtype(dtype);
    input.add_dims(elements);
    input.set_data(data);
    return request;
  }

  // The first failure in a session of these requests, on an agent that has the module's code.
  absl::Status FailureOf(const std::vector<Request>& requests) {
    ExpectServing();
    const WaitCheck check = [] {};
    const auto connection = MakeConnection({address_});
    const auto stream = connection->OpenStream(check);
    for (const Request& request : requests) stream->Write(request, check);
    while (true) {
      const proto::SessionReply reply = stream->Read(check);
      EXPECT_THAT(reply.missing_blobs().blobs(), IsEmpty());
      if (reply.has_failure()) return ToStatus(reply.failure());
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, AgentProtocolTest, testing::Bool(),
                         [](const auto& info) { return info.param ? "ThroughAHub" : "Direct"; });

TEST_P(AgentProtocolTest, NeverTakesAClientsNameForAFiles) {
  Request load = LoadRequest();
  load.mutable_load()->mutable_manifest()->mutable_blobs(0)->set_hash("../x");
  ExpectError(FailureOf({Hello(), load}), StatusCode::kInvalidArgument, {"not a SHA-256"});
}

TEST_P(AgentProtocolTest, TellsAnOlderClientNothingOfItsPlaceInTheQueue) {
  const auto other = Load(SpinModule());
  const auto running = StartRun(*other);
  Request hello = Hello();
  hello.mutable_hello()->set_protocol(2);
  Request run = RunRequest("float32", 1, "1234");
  run.mutable_run()->mutable_limits()->set_queue_timeout_ns(300'000'000);
  const WaitCheck check = [] {};
  const auto connection = MakeConnection({address_});
  const auto stream = connection->OpenStream(check);
  for (const Request& request : {hello, LoadRequest(), run}) stream->Write(request, check);
  using Reply = proto::SessionReply;
  for (const auto kind : {Reply::kHello, Reply::kMissingBlobs, Reply::kLoaded, Reply::kFailure}) {
    EXPECT_EQ(stream->Read(check).kind_case(), kind);
  }
}

TEST_P(AgentProtocolTest, RefusesDeclaredLengthsBeforeTakingMemory) {
  Request load = LoadRequest();
  load.mutable_load()->mutable_manifest()->mutable_blobs(0)->set_bytes(1ULL << 40);
  ExpectError(FailureOf({Hello(), load}), StatusCode::kResourceExhausted, {"needs 1099511627776"});
  ExpectError(FailureOf({Hello(), LoadRequest(), RunRequest("uint8", 1LL << 40, "")}),
              StatusCode::kResourceExhausted, {"need 1099511627776", "available"});
  ExpectServing();
}

TEST_P(AgentProtocolTest, RefusesNewerPeersAndModules) {
  Request hello = Hello();
  hello.mutable_hello()->set_release("99.0.0");
  hello.mutable_hello()->set_protocol(99);
  hello.mutable_hello()->set_oldest_protocol(99);
  ExpectError(FailureOf({hello}), StatusCode::kFailedPrecondition,
              {"99.0.0", OwnVersions().release(), "upgrade the server"});
  Request load = LoadRequest();
  load.mutable_load()->set_module_format(99);
  ExpectError(FailureOf({Hello(), load}), StatusCode::kFailedPrecondition,
              {"format 99", "upgrade the server"});
  ExpectError(FailureOf({Hello(), Request()}), StatusCode::kUnimplemented, {"upgrade the server"});
}

TEST_P(AgentProtocolTest, RefusesMalformedRequests) {
  Request chunk;
  chunk.set_chunk("12345");
  Request elsewhere = LoadRequest();
  elsewhere.mutable_load()->set_device("board/cpu:7");
  const Request awaits_four_bytes = RunRequest("float32", 1, "");
  const std::vector<std::pair<std::vector<Request>, std::string>> cases = {
      {{LoadRequest()}, "starts with one hello"},
      {{Hello(), Hello()}, "starts with one hello"},
      {{Hello(), chunk}, "nothing awaits"},
      {{Hello(), awaits_four_bytes}, "before any module"},
      {{Hello(), LoadRequest(), RunRequest("float33", 1, "1234")}, "unknown type"},
      {{Hello(), LoadRequest(), RunRequest("float32", -1, "")}, "negative"},
      {{Hello(), LoadRequest(), RunRequest("float32", INT64_MAX, "")}, "too large"},
      {{Hello(), LoadRequest(), RunRequest("float32", 2, "1234")}, "takes 8 bytes"},
      {{Hello(), LoadRequest(), awaits_four_bytes, chunk}, "1 to 4 bytes"},
      {{Hello(), LoadRequest(), awaits_four_bytes, Hello()}, "1 to 4 bytes"},
  };
  for (const auto& [requests, message] : cases) {
    ExpectError(FailureOf(requests), StatusCode::kInvalidArgument, {message});
  }
  ExpectError(FailureOf({Hello(), elsewhere}), StatusCode::kNotFound,
              {GetParam() ? "`ferry devices` lists" : "has board/cpu:0"});
}

}  // namespace
}  // namespace ferry
