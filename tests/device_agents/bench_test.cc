// The benchmark loop, and the sensors that it reads.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>

#include "device_agents/runtime/sensors.h"
#include "tests/common/errors.h"
#include "tests/device_agents/fake_bench.h"

namespace ferry {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

TEST(Bench, WarmsUpThenStreamsExactlyTheRunsAskedFor) {
  FakeBench bench;
  const BenchResult result = bench.Run({.runs = 1003}, [](int run) { return run == 0 ? 150 : 1; });
  EXPECT_EQ(result.first_run, absl::Milliseconds(150));
  EXPECT_EQ(bench.runs, 1 + 50 + 1003);
  EXPECT_EQ(result.samples_ms, std::vector<double>(1003, 1));
  EXPECT_EQ(bench.streamed, result.samples_ms);
  EXPECT_EQ(bench.batches, 11);
}

TEST(Bench, SteadyRunsStopAtTheMinimumCount) {
  EXPECT_EQ(FakeBench().Run({}, [](int) { return 100; }).samples_ms.size(), 20);
}

TEST(Bench, VeryShortRunsDoNotFillABatch) {
  EXPECT_EQ(FakeBench().Run({.warm_up = {}}, [](int) { return 0.001; }).samples_ms.size(), 1024);
}

TEST(Bench, NoisyRunsGoOnUntilTimeIsUp) {
  FakeBench bench;
  const BenchResult result = bench.Run({.max_time = absl::Seconds(3), .warm_up = {}},
                                       [](int run) { return run % 2 == 0 ? 10 : 20; });
  EXPECT_EQ(result.samples_ms.size(), 200);
  EXPECT_EQ(bench.streamed, result.samples_ms);
}

TEST(Bench, ARunLongerThanTheLimitStillGivesASample) {
  EXPECT_THAT(FakeBench().Run({}, [](int) { return 60'000; }).samples_ms, ElementsAre(60'000));
}

TEST(Bench, RefusesANegativeCount) {
  ExpectError(Catch([] { FakeBench().Run({.runs = -1}, [](int) { return 1; }); }),
              StatusCode::kInvalidArgument, {"runs", "-1"});
}

TEST(Bench, RefusesAnUnusableRateOrDuration) {
  const auto check = [](const BenchOptions& options) {
    return Catch([&] { CheckBenchOptions(options); });
  };
  for (const double rate : {-1.0, 1e-9, 1e9, std::nan("")})
    ExpectError(check({.rate_hz = rate}), StatusCode::kInvalidArgument, {"rate"});
  for (const absl::Duration duration : {absl::Seconds(-1), absl::InfiniteDuration()})
    ExpectError(check({.duration = duration}), StatusCode::kInvalidArgument, {"duration"});
  ExpectError(check({.runs = 1, .duration = absl::Seconds(1)}), StatusCode::kInvalidArgument,
              {"only one"});
}

TEST(Bench, PacedRunsKeepToTheRateAndDoNotCrowdAfterALateOne) {
  FakeBench bench;
  const BenchResult result = bench.Run({.runs = 5, .warm_up = {}, .rate_hz = 10},
                                       [](int run) { return run == 2 ? 350 : 1; });
  EXPECT_THAT(bench.starts_ms, ElementsAre(0, 101, 201, 551, 651, 751));
  EXPECT_THAT(result.samples_ms, ElementsAre(1, 350, 1, 1, 1));
}

TEST(Bench, ADurationOutlastsASureMedianAndTheUsualLimit) {
  const auto steady = [](int) { return 10; };
  EXPECT_EQ(FakeBench().Run({.duration = absl::Seconds(60)}, steady).samples_ms.size(), 6000);
  EXPECT_EQ(
      FakeBench().Run({.rate_hz = 30, .duration = absl::Seconds(2)}, steady).samples_ms.size(), 60);
}

TEST(Bench, ALongDurationKeepsSamplesFromAllOfItButNotEveryOne) {
  FakeBench bench;
  const BenchResult result = bench.Run({.warm_up = {}, .duration = absl::Seconds(400)},
                                       [&](int) { return bench.now < absl::Seconds(200) ? 1 : 2; });
  EXPECT_EQ(result.samples_ms.size(), kMaxSustainedSamples);
  EXPECT_NEAR(std::ranges::count(result.samples_ms, 2), kMaxSustainedSamples / 2.0, 2);
}

TEST(Bench, ConditionsStreamWithEachBatchIfThereAreAny) {
  EXPECT_TRUE(FakeBench().Run({.runs = 25}, [](int) { return 10; }).conditions.empty());

  FakeBench bench = {.sense = [] { return Conditions{.temperature_c = 50}; }};
  std::vector<int64_t> counts;
  const auto note = [&](const Conditions& now) { counts.push_back(now.samples); };
  const BenchResult result = bench.Run({.runs = 25, .on_conditions = note}, [](int) { return 10; });
  EXPECT_THAT(counts, ElementsAre(10, 20, 25));
  ASSERT_EQ(result.conditions.size(), 3);
  EXPECT_EQ(result.conditions[2].elapsed, absl::Milliseconds(250));
}

TEST(Sensors, AMachineWithNoneGivesNothing) {
  const MockSystem system;
  const Conditions read = Sensors(CpuWithCores({0}), system.root()).Read();
  EXPECT_FALSE(read.temperature_c || read.clock_mhz || read.other_load);
}

TEST(Sensors, ACpuHasItsHottestWorkingZoneAndItsOwnCoresClock) {
  const MockSystem system;
  system.SetZone(0, "cpu-thermal", 51);
  system.SetZone(1, "SOC0-therm", 63);
  system.SetZone(2, "cpu-off", 256);
  system.SetZone(3, "gpu-thermal", 90);
  system.SetClock(0, 600);
  system.SetClock(4, 2400);
  Sensors sensors(CpuWithCores({4}), system.root());
  EXPECT_EQ(sensors.Read().temperature_c, 63);
  EXPECT_EQ(sensors.Read().clock_mhz, 2400);

  system.SetClock(4, 1500);
  system.Write("/sys/class/thermal/thermal_zone1/temp", "broken");
  EXPECT_EQ(sensors.Read().temperature_c, 51);
  EXPECT_EQ(sensors.Read().clock_mhz, 1500);
}

TEST(Sensors, ACpuWithNoZoneHasItsChipsThermometer) {
  const MockSystem system;
  system.Write("/sys/class/hwmon/hwmon0/name", "nvme");
  system.Write("/sys/class/hwmon/hwmon0/temp1_input", "80000");
  system.Write("/sys/class/hwmon/hwmon1/name", "k10temp");
  system.Write("/sys/class/hwmon/hwmon1/temp1_input", "45500");
  EXPECT_EQ(Sensors(CpuWithCores({0}), system.root()).Read().temperature_c, 45.5);
}

TEST(Sensors, AGpuHasItsOwnUnlessItIsSoftwareOrOneOfSeveral) {
  const MockSystem system;
  system.SetZone(0, "cpu-thermal", 90);
  system.SetZone(1, "gpu-thermal", 60);
  system.Write("/sys/class/devfreq/fb000000.gpu/cur_freq", "800000000");
  system.Write("/sys/class/hwmon/hwmon0/name", "amdgpu");
  system.Write("/sys/class/hwmon/hwmon0/temp1_input", "70000");
  system.Write("/sys/class/hwmon/hwmon0/freq1_input", "2100000000");
  const auto read = [&](const std::string& name, bool software = false) {
    proto::DeviceInfo device;
    device.set_name(name);
    device.mutable_gpu()->set_software(software);
    const Conditions now = Sensors(device, system.root()).Read();
    return std::vector{now.temperature_c, now.clock_mhz};
  };
  EXPECT_THAT(read("Mali-G610"), ElementsAre(60, 800));
  EXPECT_THAT(read("AMD Radeon RX 7600"), ElementsAre(70, 2100));
  EXPECT_THAT(read("llvmpipe", /*software=*/true), ElementsAre(std::nullopt, std::nullopt));
  system.Write("/sys/class/hwmon/hwmon1/name", "amdgpu");
  EXPECT_THAT(read("AMD Radeon RX 7600"), ElementsAre(std::nullopt, std::nullopt));
}

TEST(Sensors, OtherLoadIsWhatTheDevicesCoresDidForOtherProcesses) {
  const MockSystem system;
  const auto set_busy_seconds = [&](int seconds) {
    std::string text = "cpu  9 9 9 9 9 9 9 9 0 0";
    for (const int core : {0, 1, 2}) {
      absl::StrAppendFormat(&text, "\ncpu%d %d 0 0 777 0 0 0 0 0 0", core,
                            seconds * sysconf(_SC_CLK_TCK));
    }
    system.Write("/proc/stat", text + "\nintr 1");
  };
  ProcessTimes own;
  Sensors sensors(CpuWithCores({1, 2}), system.root(), [&] { return own; });
  set_busy_seconds(5);
  EXPECT_EQ(sensors.Read().other_load, std::nullopt);
  set_busy_seconds(7);
  own = {.wall = 2, .cpu = 1};
  EXPECT_EQ(sensors.Read().other_load, 1.5);
  own.wall += 0.001;
  EXPECT_EQ(sensors.Read().other_load, std::nullopt);
}

}  // namespace
}  // namespace ferry
