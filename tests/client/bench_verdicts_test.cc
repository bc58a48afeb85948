// Ratios and their intervals, and the gate that is built on them. The machines here are simulated.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "client/bench/gate.h"
#include "client/bench/ratio.h"
#include "tests/common/errors.h"

namespace ferry {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Verdict = BaselineResult::Verdict;

TEST(Ratio, TheIntervalHasTheRanksOfWilcoxonsTable) {
  // Two-sided critical values at 1%.
  for (const auto& [n, critical] :
       {std::pair(1, 0), {7, 0}, {8, 0}, {10, 3}, {20, 37}, {30, 109}}) {
    std::vector<double> ratios;
    std::vector<double> means;
    for (int i = 0; i < n; ++i) {
      ratios.push_back(std::exp(std::sin(i)));
      for (int j = 0; j <= i; ++j) means.push_back(std::exp((std::sin(i) + std::sin(j)) / 2));
    }
    std::ranges::sort(means);
    const Ratio ratio = EstimateRatio(ratios);
    EXPECT_NEAR(ratio.ci99.low, means[critical], 1e-12) << n;
    EXPECT_NEAR(ratio.ci99.high, means[means.size() - 1 - critical], 1e-12) << n;
    EXPECT_EQ(ratio.rounds, n);
  }
}

TEST(Ratio, AFewWildRoundsMoveNothing) {
  std::vector<double> ratios(20, 1.1);
  ratios[3] = 50;
  ratios[11] = 0.01;
  const Ratio ratio = EstimateRatio(ratios);
  EXPECT_DOUBLE_EQ(ratio.ci99.low, 1.1);
  EXPECT_DOUBLE_EQ(ratio.ci99.high, 1.1);
}

TEST(Ratio, IsDifferentOnlyIfTheWholeIntervalIsBeyondTwoPercent) {
  EXPECT_FALSE((Ratio{1.3, {1.019, 1.6}}).different());
  EXPECT_FALSE((Ratio{0.7, {0.5, 0.981}}).different());
  EXPECT_TRUE((Ratio{1.03, {1.021, 1.04}}).different());
  EXPECT_TRUE((Ratio{0.97, {0.96, 0.979}}).different());
}

// On a machine that slows by 1% with every turn, where one turn in twenty takes three times as
// long.
Ratio Simulate(double truth, double noise, uint64_t seed, absl::Duration turn = {}) {
  std::mt19937_64 random(seed);
  double slowness = 1;
  absl::Duration now;
  const auto time_block = [&](int side) {
    now += turn;
    slowness *= 1.01;
    const double spike = random() % 20 == 0 ? 3 : 1;
    return (side == 1 ? truth : 1) * slowness * spike *
           std::lognormal_distribution<double>(0, noise)(random);
  };
  return RatioInRounds(time_block, {.seed = seed, .clock = [&] { return now; }});
}

TEST(Ratio, OnANoisyDriftingMachineEqualsAreNotDifferentAndTenPercentIs) {
  int covered = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    EXPECT_FALSE(Simulate(1, 0.03, seed).different()) << seed;
    const Ratio slower = Simulate(1.1, 0.03, seed);
    EXPECT_GT(slower.ci99.low, kSameSpeed.high) << seed;
    covered += static_cast<int>(slower.ci99.low <= 1.1 && 1.1 <= slower.ci99.high);
  }
  EXPECT_GE(covered, 95);
}

TEST(Ratio, RoundsStopWhenItIsPlainOrTimeIsUpOrTheyAreMany) {
  const RoundOptions timeless = {.clock = absl::ZeroDuration};
  EXPECT_EQ(RatioInRounds([](int side) { return side + 1; }, timeless).rounds, 10);
  EXPECT_EQ(RatioInRounds([](int) { return 0; }, timeless).value, 1);
  EXPECT_EQ(Simulate(1, 0.5, 0, absl::Hours(1)).rounds, 10);
  EXPECT_EQ(Simulate(1, 0.5, 0).rounds, 160);
}

TEST(Ratio, OnlyOneThatSeemsDifferentButIsUnsureGoesIntoOvertime) {
  // Each round takes 0.4 s, and gives the truth times a factor from 1/spread to spread.
  const auto rounds = [](double truth, double spread) {
    absl::Duration now;
    const auto time_block = [&, count = 0](int side) mutable {
      now += absl::Milliseconds(200);
      return side == 0 ? 1 : truth * std::pow(spread, std::sin(2 * count++));
    };
    return RatioInRounds(time_block, {.clock = [&] { return now; }}).rounds;
  };
  EXPECT_EQ(rounds(1, 1.1), 26);
  EXPECT_EQ(rounds(1.1, 1.3), 80);
  EXPECT_EQ(rounds(0.9, 1.3), 80);
  EXPECT_EQ(rounds(1.1, 2), 150);
}

// Has one baseline, which took 10 ms.
class OneBaseline : public History {
 public:
  void Add(const proto::BenchRecord& /*record*/, const Module* /*module*/) override {}
  std::vector<proto::BenchRecord> Find(const proto::RecordQuery& /*query*/) override {
    proto::BenchRecord record;
    record.set_module_hash("old");
    record.set_module_kept(true);
    record.set_median_ms(10);
    record.set_ci95_high_ms(10);
    return {record};
  }
  void AddProfile(const proto::Profile& /*profile*/) override {}
  Module Fetch(const std::string& /*module_hash*/) override { return {}; }
};

BenchReport Judged(double median_ms, const absl::StatusOr<Ratio>& in_turns,
                   const std::string& module_hash = "new") {
  OneBaseline history;
  BenchReport report = {
      .module_hash = module_hash, .median_ms = median_ms, .ci95_ms = {median_ms, median_ms}};
  Gate(history, {.label = "main", .max_slowdown_percent = 5})
      .Judge(report, [&](const Module&, double, double) { return OrThrow(in_turns); });
  return report;
}

Verdict VerdictOf(const BenchReport& report) {
  return report.baseline.value_or(BaselineResult()).verdict;
}

TEST(Gate, FailsOnlyIfTheWholeIntervalIsOverTheLimit) {
  const BenchReport slower = Judged(10, Ratio{1.07, {1.051, 1.09}});
  EXPECT_EQ(VerdictOf(slower), Verdict::kSlower);
  ExpectError(slower.failure, StatusCode::kFailedPrecondition,
              {"7.0% slower", "\"main\"", "5.1% to 9.0%", "allows 5%"});

  const BenchReport unsure = Judged(10, Ratio{1.07, {1.049, 1.09}});
  EXPECT_EQ(VerdictOf(unsure), Verdict::kPassed);
  EXPECT_TRUE(unsure.failure.ok());
  EXPECT_THAT(unsure.warnings, ElementsAre(HasSubstr("too unsure")));

  EXPECT_THAT(Judged(10, Ratio{1.04, {1.03, 1.05}}).warnings, IsEmpty());
}

TEST(Gate, ADeviceThatHasSlowedSinceIsNoFaultOfTheModule) {
  const BenchReport same = Judged(20, absl::InternalError("it was timed"), "old");
  EXPECT_EQ(VerdictOf(same), Verdict::kSameModule);
  for (const BenchReport& report : {same, Judged(20, Ratio{1, {0.99, 1.01}})}) {
    EXPECT_TRUE(report.failure.ok());
    EXPECT_THAT(report.warnings, ElementsAre(HasSubstr("the module is not the cause")));
  }
}

TEST(Gate, ABaselineThatCannotRunIsMissingButALostDeviceIsAnError) {
  ExpectError(Judged(10, absl::FailedPreconditionError("needs avx512f")).failure,
              StatusCode::kFailedPrecondition, {"no longer runs", "avx512f", "--allow-missing"});
  ExpectError(Catch([] { Judged(10, absl::UnavailableError("lost")); }), StatusCode::kUnavailable,
              {"lost"});
}

}  // namespace
}  // namespace ferry
