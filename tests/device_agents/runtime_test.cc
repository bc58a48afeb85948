// The parts of the runtime that need no device.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "device_agents/runtime/arena.h"
#include "device_agents/runtime/selector.h"
#include "device_agents/runtime/signature.h"
#include "device_agents/runtime/statistics.h"
#include "device_agents/runtime/variant.h"
#include "tests/common/errors.h"

namespace ferry {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::Pair;

TEST(Statistics, PercentilesInterpolateBetweenSortedSamples) {
  const std::vector<double> samples = {40, 10, 30, 20};
  EXPECT_EQ(Median(samples), 25);
  EXPECT_EQ(Percentile(samples, 0), 10);
  EXPECT_DOUBLE_EQ(Percentile(samples, 90), 37);
  EXPECT_EQ(Percentile(samples, 100), 40);
  EXPECT_EQ(Median(std::vector<double>{7}), 7);
  EXPECT_TRUE(std::isnan(Median({})));
}

TEST(Statistics, TheMediansIntervalHasTheRanksOfTheBinomialTable) {
  // A count of samples, and the rank from 1 of the low end.
  for (const auto& [n, low] : {std::pair(1, 1),
                               {5, 1},
                               {6, 1},
                               {8, 1},
                               {9, 2},
                               {12, 3},
                               {17, 5},
                               {20, 6},
                               {100, 40},
                               {1000, 469},
                               {100001, 49691}}) {
    std::vector<double> samples(n);
    std::iota(samples.rbegin(), samples.rend(), 1);
    const Interval interval = MedianInterval95(samples);
    EXPECT_EQ(interval.low, low) << n;
    EXPECT_EQ(interval.high, n + 1 - low) << n;
  }
}

// Plays the steps in order, keeping the ranges that are alive.
void ExpectNoOverlap(const std::vector<ArenaBuffer>& buffers, const ArenaLayout& layout) {
  std::vector<std::tuple<int, bool, size_t>> events;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].bytes == 0) continue;
    events.emplace_back(buffers[i].lifetime.first, false, i);
    events.emplace_back(buffers[i].lifetime.last, true, i);
  }
  std::ranges::sort(events);
  std::map<int64_t, int64_t> alive = {{-1, 0}, {layout.bytes, layout.bytes}};
  for (const auto& [step, dies, i] : events) {
    const int64_t begin = layout.offsets[i];
    if (dies) {
      alive.erase(begin);
      continue;
    }
    const auto above = alive.lower_bound(begin);
    ASSERT_EQ(begin % 64, 0);
    ASSERT_NE(above, alive.end());
    ASSERT_LE(begin + buffers[i].bytes, above->first) << "buffer " << i;
    ASSERT_LE(std::prev(above)->second, begin) << "buffer " << i;
    alive[begin] = begin + buffers[i].bytes;
  }
}

TEST(Arena, AChainNeedsOnlyTwoBuffers) {
  std::vector<ArenaBuffer> buffers;
  for (int i = 0; i < 50'000; ++i) buffers.push_back({1000, {i, i + 1}});
  EXPECT_EQ(LayOutArena(buffers).bytes, 2 * 1024);
}

TEST(Arena, TakesTheTightestGap) {
  // At step 1, the first and the third leave gaps of 640 and 384 bytes.
  const std::vector<ArenaBuffer> buffers = {
      {640, {0, 0}}, {512, {0, 1}}, {384, {0, 0}}, {320, {0, 1}}, {256, {1, 1}}};
  EXPECT_THAT(LayOutArena(buffers).offsets, ElementsAre(0, 640, 1152, 1536, 1152));
}

TEST(Arena, BuffersAliveTogetherNeverOverlap) {
  std::mt19937 random(7);
  for (const auto& [count, longest] :
       {std::pair(0, 1), {1, 1}, {13, 5}, {257, 3}, {257, 257}, {50'000, 20}, {50'000, 50'000}}) {
    std::vector<ArenaBuffer> buffers;
    for (int i = 0; i < count; ++i) {
      const int last = std::min<int>(i + (random() % longest), count - 1);
      buffers.push_back({static_cast<int64_t>(random() % 5000), {i, last}});
    }
    ExpectNoOverlap(buffers, LayOutArena(buffers));
  }
}

TEST(Arena, RefusesSizesThatOverflow) {
  const std::vector<ArenaBuffer> buffers(3, {int64_t{1} << 62, {0, 0}});
  ExpectError(Catch([&] { LayOutArena(buffers); }), StatusCode::kResourceExhausted, {"2^63"});
}

std::vector<proto::DeviceInfo> Fleet() {
  std::vector<proto::DeviceInfo> devices;
  const auto add = [&](const std::string& agent, const std::string& kind, int index) {
    proto::DeviceInfo& device = devices.emplace_back();
    device.set_id(agent + "/" + kind + ":" + std::to_string(index));
    device.set_kind(kind);
    (*device.mutable_labels())["board"] = agent == "pi" ? "rpi5" : "pc";
  };
  add("pi", "cpu", 0);
  add("pi", "vulkan", 0);
  add("desk", "cpu", 0);
  add("desk", "vulkan", 0);
  add("desk", "vulkan", 1);
  return devices;
}

TEST(Selector, UnderstandsEveryForm) {
  const std::map<std::string, std::vector<int>> cases = {
      {"", {0, 2}},           {"cpu", {0, 2}},         {"all", {0, 1, 2, 3, 4}},
      {"desk/vulkan:1", {4}}, {"desk/vulkan", {3, 4}}, {"vulkan:0", {1, 3}},
      {"vulkan", {1, 3, 4}},  {"desk", {2}},           {"board=rpi5,vulkan", {1}},
      {"board=rpi5", {0}},    {"cpu,board=pc", {2}}};
  for (const auto& [selector, expected] : cases) {
    EXPECT_EQ(OrThrow(SelectDevices(Fleet(), selector)), expected) << selector;
    for (int i = 0; i < std::ssize(Fleet()); ++i) {
      EXPECT_EQ(DeviceMatcher(selector)(Fleet()[i]), std::ranges::count(expected, i) == 1)
          << selector;
    }
  }
  EXPECT_FALSE(DeviceMatcher("cpu,")(Fleet()[0]));
}

TEST(Selector, NoMatchListsTheDevices) {
  for (const std::string selector : {"cuda", "des", "cpu:1", "pi/vulkan:1", "board=rpi", "k=v"}) {
    ExpectError(SelectDevice(Fleet(), selector), StatusCode::kNotFound,
                {selector, "pi/cpu:0", "desk/vulkan:1", "board=rpi5"});
  }
  ExpectError(SelectDevice({}, "cpu"), StatusCode::kNotFound, {"there are no devices"});
  ExpectError(SelectDevice(Fleet(), "cpu,"), StatusCode::kInvalidArgument, {"empty part"});
}

TEST(Selector, OneMatchPrefersAnIdleDevice) {
  std::vector<proto::DeviceInfo> devices = Fleet();
  devices[0].set_busy(true);
  EXPECT_EQ(OrThrow(SelectDevice(devices, "cpu")), 2);
  EXPECT_EQ(OrThrow(SelectDevice(devices, "pi")), 0);
}

TEST(Variant, TakesTheFirstThatRunsOrSaysWhatIsMissing) {
  proto::DeviceInfo device = Fleet()[0];
  device.set_target("x86-64-v3");
  device.mutable_cpu()->set_architecture("x86-64");
  device.mutable_cpu()->add_features("avx2");
  proto::Manifest manifest;
  const auto add = [&](const char* kind, const char* architecture, std::vector<std::string> needs) {
    proto::Requirements& requirements = *manifest.add_variants()->mutable_requirements();
    requirements.set_kind(kind);
    requirements.set_architecture(architecture);
    requirements.mutable_features()->Add(needs.begin(), needs.end());
  };
  ExpectError(ChooseVariant(manifest, device), StatusCode::kInvalidArgument, {"no target"});
  add("vulkan", "", {});
  add("cpu", "aarch64", {});
  add("cpu", "x86-64", {"avx2", "avx512f", "avx512bw"});
  ExpectError(ChooseVariant(manifest, device), StatusCode::kFailedPrecondition,
              {"pi/cpu:0", "vulkan", "aarch64", "needs avx512f, avx512bw,", "--target x86-64-v3"});
  add("cpu", "x86-64", {"avx2"});
  add("cpu", "x86-64", {});
  EXPECT_EQ(OrThrow(ChooseVariant(manifest, device)), 3);
}

// Takes a: float32[2*n + 1, 3] and b: float32[n, m, n], where m is at most 8.
absl::StatusOr<SymbolValues> Bind(const std::vector<Dims>& shapes, DType dtype = DType::kFloat32) {
  proto::Manifest manifest;
  const auto add = [&](const char* name, std::vector<std::string> shape) {
    proto::TensorSignature& input = *manifest.add_inputs();
    input.set_name(name);
    input.set_dtype("float32");
    input.mutable_shape()->Add(shape.begin(), shape.end());
  };
  add("a", {"2*n + 1", "3"});
  add("b", {"n", "m", "n"});
  proto::Check& check = *manifest.add_checks();
  check.set_left("m");
  check.set_relation(proto::Check::AT_MOST);
  check.set_right("8");
  check.set_reason("the table has 8 rows");
  std::vector<Tensor> inputs;
  for (const Dims& dims : shapes) inputs.emplace_back(dtype, dims);
  return OrThrow(Signature::Parse(manifest)).Bind(inputs);
}

TEST(Signature, BindsSymbolsEvenAfterTheirFirstUse) {
  EXPECT_THAT(OrThrow(Bind({{5, 3}, {2, 8, 2}})), ElementsAre(Pair("m", 8), Pair("n", 2)));
  EXPECT_THAT(OrThrow(Bind({{1, 3}, {0, 0, 0}})), ElementsAre(Pair("m", 0), Pair("n", 0)));
}

TEST(Signature, AWrongInputNamesWhatWasExpected) {
  constexpr StatusCode kBad = StatusCode::kInvalidArgument;
  ExpectError(Bind({{5, 3}}), kBad, {"2 inputs", "\"b\" float32[n,m,n]", "given 1"});
  ExpectError(Bind({{5, 3}, {2, 1, 2}}, DType::kInt64), kBad, {"\"a\"", "int64", "float32"});
  ExpectError(Bind({{5, 3}, {2, 1}}), kBad, {"\"b\"", "[2,1] of rank 2", "[n,m,n] of rank 3"});
  ExpectError(Bind({{5, 4}, {2, 1, 2}}), kBad, {"\"a\"", "[5,4]", "dimension 1 must be 3"});
  ExpectError(Bind({{4, 3}, {2, 1, 2}}), kBad, {"\"a\"", "dimension 0 must be 5", "n is 2"});
  ExpectError(Bind({{5, 3}, {2, 1, 3}}), kBad,
              {"dimension 2 must be 2", "n is 2, from dimension 0 of input \"b\""});
  ExpectError(Bind({{5, 3}, {2, 9, 2}}), kBad,
              {"the table has 8 rows", "m must be at most 8", "m is 9", "input \"b\""});
}

}  // namespace
}  // namespace ferry
