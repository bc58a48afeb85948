// What a benchmark's report warns of, and how it is written out.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "client/bench/cells.h"
#include "client/bench/entries.h"
#include "client/bench/formats.h"
#include "client/bench/warnings.h"
#include "device_agents/runtime/sensors.h"
#include "tests/device_agents/fake_bench.h"

namespace ferry {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

std::vector<std::string> WarningsOf(FakeBench bench, const BenchOptions& options,
                                    const std::function<double(int run)>& milliseconds) {
  const BenchResult result = bench.Run(options, milliseconds);
  const BenchReport report = {.samples_ms = result.samples_ms,
                              .conditions = result.conditions,
                              .median_ms = Median(result.samples_ms),
                              .ci95_ms = MedianInterval95(result.samples_ms)};
  return WarningsOnTimes(report, options, CpuWithCores({0, 1, 2, 3}));
}

double Climbing(int run) { return 10 + (run / 10.0); }

TEST(Warnings, SteadyTimesHaveNoneWhateverTheirSpikes) {
  EXPECT_THAT(WarningsOf({}, {.runs = 100}, [](int run) { return run % 7 == 0 ? 90 : 10; }),
              IsEmpty());
}

TEST(Warnings, SamplesThatClimbFrom10To20MsAreDrifting) {
  EXPECT_THAT(WarningsOf({}, {.runs = 100, .warm_up = {}}, Climbing),
              ElementsAre(AllOf(HasSubstr("drifting, from 11.8 ms at first to 18.4 ms"),
                                Not(HasSubstr("temperature")))));
}

TEST(Warnings, HeatIsFlaggedAsDriftingWithTheTemperatureAndTheClock) {
  const MockSystem system;
  system.SetZone(0, "cpu-thermal", 50);
  Sensors sensors(CpuWithCores({0}), system.root());
  const auto heat_up = [&](int run) {
    system.SetZone(0, "cpu-thermal", run < 50 ? 50 : 85);
    system.SetClock(0, run < 50 ? 2400 : 1200);
    return Climbing(run);
  };
  const auto heat = HasSubstr("the temperature went from 50 to 85 C");
  EXPECT_THAT(
      WarningsOf({.sense = [&] { return sensors.Read(); }}, {.runs = 100, .warm_up = {}}, heat_up),
      ElementsAre(AllOf(HasSubstr("drifting"), heat, HasSubstr("from 2400 to 1200 MHz")),
                  AllOf(HasSubstr("throttling"), heat, HasSubstr("from 2400 to 1200 MHz"))));
}

TEST(Warnings, AClockThatFallsBetweenPacedRunsIsNotThrottling) {
  const FakeBench bench = {
      .sense = [mhz = 2400.0]() mutable { return Conditions{.clock_mhz = mhz *= 0.9}; }};
  const auto steady = [](int) { return 10; };
  EXPECT_THAT(WarningsOf(bench, {.runs = 100}, steady), ElementsAre(HasSubstr("throttling")));
  EXPECT_THAT(WarningsOf(bench, {.runs = 100, .rate_hz = 10}, steady), IsEmpty());
}

TEST(Warnings, OtherLoadCountsIfItIsHeavyAndLasts) {
  const auto under = [](double load, int runs) {
    return WarningsOf({.sense = [load] { return Conditions{.other_load = load}; }}, {.runs = runs},
                      [](int) { return 10; });
  };
  EXPECT_THAT(under(1.5, 200), ElementsAre(HasSubstr("kept 1.5 of the device's 4 cores busy")));
  EXPECT_THAT(under(0.2, 200), IsEmpty());
  EXPECT_THAT(under(1.5, 20), IsEmpty());
}

TEST(Warnings, AnUnsureMedianAndAMissedPaceAreNamed) {
  const auto uneven = [](int run) { return run % 2 == 0 ? 10 : 20; };
  EXPECT_THAT(WarningsOf({}, {}, uneven), ElementsAre(HasSubstr("time ran out")));
  EXPECT_THAT(WarningsOf({}, {.runs = 10, .rate_hz = 60}, uneven),
              ElementsAre(AllOf(HasSubstr("5 of 10 runs took longer"), HasSubstr("60 Hz"))));
}

TEST(Cells, CsvKeepsFormulasAsTextAndNumbersAsNumbers) {
  EXPECT_EQ(CsvTable({{"=1+1", "+1", "-1+1", "@a", " =1", "-", "-5.5", "a=1", ""}}),
            "'=1+1,'+1,'-1+1,'@a,' =1,'-,-5.5,a=1,\n");
  EXPECT_EQ(CsvTable({{"a,b", "=\"x\"", "a;=1", "\t=1", "a\n=1"}}),
            R"("a,b","'=""x""","a;=1",\x09=1,a\x0a=1)"
            "\n");
}

TEST(Cells, MarkdownKeepsMarkupAsText) {
  EXPECT_EQ(MarkdownTable({{"a", "b"}, {"<script>&", "x|[y](z)"}}),
            "| a | b |\n|---|---|\n| &lt;script&gt;&amp; | x\\|\\[y\\](z) |\n");
}

TEST(Formats, ATableHasOnlyTheColumnsThatSaySomething) {
  BenchReport report = {.model = "a.onnx", .precision = "fp32", .median_ms = 2};
  EXPECT_THAT(FormatReports({report, report}, Format::kTable),
              Not(testing::ContainsRegex("temperature|queue|in turns|baseline|status")));
  report.conditions = {{.temperature_c = 70}, {.temperature_c = 60}};
  report.comparison = {"b.onnx", "fp32", {1.1, {1.08, 1.12}, 10}};
  EXPECT_THAT(
      FormatReports({report, report}, Format::kTable),
      AllOf(HasSubstr("70 C"), HasSubstr("1.100x (99%: 1.080 to 1.120): slower than b.onnx")));
}

TEST(Formats, AStoredReportIsThinnedToFitAndKeepsItsCount) {
  const BenchReport report = {.samples_ms = std::vector(100'000, 1.2345678),
                              .conditions = std::vector<Conditions>(5000)};
  const std::string stored = StoredEntry(report, 20'000);
  EXPECT_LE(stored.size(), 20'000);
  EXPECT_THAT(stored, AllOf(HasSubstr("\"sample_count\":100000"), HasSubstr("1.2345678")));
}

TEST(Formats, ARecordIsShownWhateverItsReportHolds) {
  proto::BenchRecord record;
  record.set_model("a.onnx");
  for (const std::string& report : std::vector<std::string>{
           "", "[1]", "{",
           R"({"shapes": 7, "warnings": "x", "ci95_ms": {}, "median_ms": "\u001b"})",
           R"({"comparison": {"ratio": "x", "ci99": "y"}, "baseline": [3], "rate_hz": []})",
           "{\"shapes\":" + std::string(100'000, '[') + std::string(100'000, ']') + "}"}) {
    record.set_report_json(report);
    for (const Format format : {Format::kTable, Format::kJson, Format::kCsv, Format::kMarkdown}) {
      EXPECT_THAT(FormatRecords({record}, format),
                  AllOf(HasSubstr("a.onnx"), Not(HasSubstr("\x1b"))));
    }
  }
}

}  // namespace
}  // namespace ferry
