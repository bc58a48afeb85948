// Whatever a tuner, or a file of its records, may choose gives the right results.

#include <random>

#include "common/status.h"
#include "compiler/trials.h"
#include "tests/backends/backend.h"
#include "tests/backends/weights.h"

namespace ferry {
namespace {

constexpr const char* kLayers = R"(
    graph(%x: float32[1,20,9,11], %w1: float32[36,20,3,3], %w2: float32[36,1,3,3], %w3: float32[99,70]) {
      %1 = conv(%x, %w1; padding=[1,1,1,1]) %2 = conv(%1, %w2; groups=36, padding=[1,1,1,1])
      %3 = reshape(%2; shape=[36,99]) %4 = matmul(%3, %w3) %5 = tanh(%4) return y = %5 })";

std::vector<Contraction> ContractionsOf(const Graph& graph) {
  return FindContractions({Bytes::CopyOf(ToString(graph))}, {});
}

TEST_P(Backend, SeededWalksAmongConfigsStayRight) {
  const Graph graph = WithWeights(kLayers);
  const std::vector<Contraction> contractions = ContractionsOf(graph);
  ASSERT_EQ(contractions.size(), 3);
  std::mt19937 random(1);
  for (size_t walk = 0; walk < (samples() ? 2 : 10); ++walk) {
    Target target = targets()[walk % targets().size()];
    for (const Contraction& contraction : contractions) {
      Config config;
      for (int step = 0; step < 8; ++step) {
        const std::vector<Config> neighbours = Neighbours(contraction, config, target);
        config = neighbours[random() % neighbours.size()];
      }
      target.tuning[contraction.key] = ToString(config);
    }
    SCOPED_TRACE(testing::PrintToString(target.tuning));
    ExpectMatchesInterpreter(graph, target);
  }
}

TEST_P(Backend, ConfigsBeyondAnyLimitAreBroughtWithinIt) {
  const Graph graph = WithWeights(kLayers);
  for (const int value : {1, 3, kMaxConfigValue}) {
    Target target = targets()[0];
    const Config config = {value, value, value, value, value, value, value, value, value};
    for (const Contraction& contraction : ContractionsOf(graph))
      target.tuning[contraction.key] = ToString(config);
    ExpectMatchesInterpreter(graph, target);
  }
}

TEST_P(Backend, TheKernelOfTheCeilingDoesItsArithmetic) {
  ExpectRight("graph(%x: float32[n]) { %1 = multiply_adds(%x; steps=3) return y = %1 }",
              {{{"n", 6144}}});
}

}  // namespace
}  // namespace ferry
