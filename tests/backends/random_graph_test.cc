#include "tests/backends/random_graph.h"

#include <gtest/gtest.h>

#include "tests/backends/backend.h"

namespace ferry {
namespace {

constexpr unsigned kGraphs = 150;
constexpr unsigned kSampledGraphs = 24;

// For a longer search, run with --gtest_random_seed=N for many N: each gives other graphs.
TEST_P(Backend, RandomGraphsMatchTheInterpreter) {
  const unsigned first = GTEST_FLAG_GET(random_seed) * kGraphs;
  for (unsigned seed = first; seed < first + (samples() ? kSampledGraphs : kGraphs); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const RandomCase random = MakeRandomCase(seed);
    ExpectMatchesInterpreter(random.graph, targets()[seed % targets().size()], random.sizes);
  }
}

}  // namespace
}  // namespace ferry
