#include "server/serving/independence.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "common/status.h"
#include "server/serving/rows.h"

namespace ferry::serving {
namespace {

// Of the largest value. Kernels may sum in another order for another count of rows.
constexpr double kRounding = 5e-3;
// A row has a neighbour on each side.
constexpr int kMostRows = 3;
// What neighbours are multiplied by, round after round. Large ones show in a maximum or a minimum.
constexpr std::array kNeighbourScales = {1.0, 16.0, -16.0, 0.0, -1.0, 4.0, -4.0, 0.25, 64.0};

template <typename... Args>
[[noreturn]] void Refuse(const absl::FormatSpec<Args...>& format, const Args&... args) {
  Fail("the model cannot be batched, as %s; publish it without --max-batch",
       absl::StrFormat(format, args...));
}

// How a row's integers are drawn. They may be indices, so only the last two leave the sample's
// range, and the model may refuse those.
enum class Integers : uint8_t { kMixed, kLowest, kHighest, kAbove, kBelow };

struct Draw {
  double scale = 1;
  Integers integers = Integers::kMixed;
};

// A sample that has one value, or only 0 and 1, stands for 0 and something more.
std::vector<int64_t> IntegersLike(const Tensor& sample, Integers kind) {
  std::vector<int64_t> values(sample.elements());
  for (int64_t i = 0; i < sample.elements(); ++i) values[i] = sample.IntAt(i);
  auto [low, high] = std::ranges::minmax(values);
  if (low == high || (low == 0 && high == 1)) {
    values = {0, high == 0 ? 1 : high};
    std::tie(low, high) = std::minmax(values[0], values[1]);
  }
  switch (kind) {
    case Integers::kLowest: return {low};
    case Integers::kHighest: return {high};
    case Integers::kAbove: return {std::min(high, INT64_MAX - 2) + 2};
    case Integers::kBelow: return {std::max(low, INT64_MIN + 2) - 2};
    default: return values;
  }
}

Tensor Varied(const Tensor& sample, const Draw& draw, std::mt19937& random) {
  Dims dims = sample.dims();
  dims[0] = 1;
  Tensor row(sample.dtype(), dims);
  if (row.elements() == 0) return row;
  std::uniform_real_distribution factor(0.25, 1.0);
  const std::vector<int64_t> integers =
      IsFloat(sample.dtype()) ? std::vector<int64_t>() : IntegersLike(sample, draw.integers);
  for (int64_t i = 0; i < row.elements(); ++i) {
    if (IsFloat(sample.dtype())) {
      const double value = sample.DoubleAt(static_cast<int64_t>(random() % sample.elements()));
      row.SetDouble(i, (value == 0 ? 1 : value) * factor(random) * draw.scale);
    } else {
      row.SetInt(i, integers[random() % integers.size()]);
    }
  }
  return row;
}

bool CloseTo(const Tensor& got, const Tensor& expected) {
  if (got == expected) return true;
  if (got.dims() != expected.dims() || !IsFloat(got.dtype())) return false;
  double largest = 0;
  for (int64_t i = 0; i < got.elements(); ++i) {
    if (std::isfinite(expected.DoubleAt(i))) {
      largest = std::max(largest, std::abs(expected.DoubleAt(i)));
    }
  }
  for (int64_t i = 0; i < got.elements(); ++i) {
    const double a = got.DoubleAt(i);
    const double b = expected.DoubleAt(i);
    if (a != b && !(std::isnan(a) && std::isnan(b)) && !(std::abs(a - b) <= kRounding * largest)) {
      return false;
    }
  }
  return true;
}

class Trial {
 public:
  Trial(const Release& release, ClientSession& session)
      : release_(release), ports_(release.signature.inputs()), session_(session) {}

  std::vector<Tensor> Row(const Draw& draw) {
    std::vector<Tensor> row = release_.sample.value();
    for (size_t i = 0; i < row.size(); ++i) {
      if (!ports_[i].default_value) row[i] = Varied(row[i], draw, random_);
    }
    return row;
  }

  // The outputs of `row`, when it stands at `place` among new neighbours.
  absl::StatusOr<std::vector<Tensor>> TryAmong(const std::vector<Tensor>& row, int place, int rows,
                                               const Draw& neighbours) {
    std::vector<std::vector<Tensor>> all;
    for (int i = 0; i < rows; ++i) all.push_back(i == place ? row : Row(neighbours));
    return Catch([&] {
      const std::vector<Tensor> inputs = JoinRows(ports_, {all.begin(), all.end()});
      return CutRows(session_.Run(inputs, release_.limits).outputs, place, 1, rows);
    });
  }

  std::vector<Tensor> Among(const std::vector<Tensor>& row, int place, int rows, double scale) {
    const auto outputs = TryAmong(row, place, rows, {scale});
    if (absl::IsInvalidArgument(outputs.status())) {
      Refuse("the check of its rows could not run (%s)%s", outputs.status().message(),
             release_.sample_is_made_up ? ", which a real --input may cure" : "");
    }
    return OrThrow(outputs);
  }

 private:
  const Release& release_;
  const std::vector<Port>& ports_;
  ClientSession& session_;
  std::mt19937 random_;
};

void RequireSame(const Release& release, const std::vector<Tensor>& a,
                 const std::vector<Tensor>& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i]) continue;
    Refuse("a row of output \"%s\" changes with other rows", release.signature.outputs()[i].name);
  }
}

// Rows that are drawn from the same few integers share their least and their greatest.
void TryExtremeIntegers(const Release& release, Trial& trial, int rows) {
  using enum Integers;
  for (const Integers own : {kMixed, kLowest, kHighest}) {
    const std::vector<Tensor> row = trial.Row({.integers = own});
    std::optional<std::vector<Tensor>> first;
    for (const Integers others : {kLowest, kHighest, kAbove, kBelow}) {
      const auto outputs = trial.TryAmong(row, 0, rows, {.integers = others});
      if (absl::IsInvalidArgument(outputs.status())) continue;
      if (!first) first = OrThrow(outputs);
      RequireSame(release, *first, OrThrow(outputs));
    }
  }
}

}  // namespace

void RequireRows(const Release& release) {
  std::set<std::string> leading;
  for (const Port& input : release.signature.inputs()) {
    if (input.default_value) continue;
    if (input.shape.empty() || !input.shape[0].symbol()) {
      Refuse("the first dimension of input \"%s\" %s is not symbolic", input.name,
             ToString(input.shape));
    }
    leading.insert(*input.shape[0].symbol());
  }
  const auto follows_rows = [&](const Size& size) {
    std::set<std::string> symbols;
    size.CollectSymbols(symbols);
    return std::ranges::any_of(symbols, [&](const auto& name) { return leading.contains(name); });
  };
  for (const auto* ports : {&release.signature.inputs(), &release.signature.outputs()}) {
    for (const Port& port : *ports) {
      if (port.default_value) continue;
      if (port.shape.empty() || !follows_rows(port.shape[0]) ||
          std::any_of(port.shape.begin() + 1, port.shape.end(), follows_rows) ||
          std::ranges::any_of(port.shape, DependsOnData)) {
        Refuse("\"%s\" %s does not have one row of a known shape for each row of the inputs",
               port.name, ToString(port.shape));
      }
    }
  }
  if (!release.sample || RowsOf(release.signature.inputs(), *release.sample) == 0) {
    Fail("--max-batch needs inputs to check the model's rows with; pass an --input that has some");
  }
}

void RequireIndependentRows(const Release& release, ClientSession& session) {
  Trial trial(release, session);
  const int rows = std::min(kMostRows, release.version.max_batch());
  for (int round = 0; const double scale : kNeighbourScales) {
    const std::vector<Tensor> row = trial.Row({});
    const int place = round++ % rows;
    const std::vector<Tensor> alone = trial.Among(row, 0, 1, 1);
    const std::vector<Tensor> first = trial.Among(row, place, rows, 1);
    RequireSame(release, first, trial.Among(row, place, rows, scale));
    for (size_t i = 0; i < alone.size(); ++i) {
      const std::string& name = release.signature.outputs()[i].name;
      if (!CloseTo(first[i], alone[i])) {
        Refuse("a row of output \"%s\" changes with its place, or the count of rows", name);
      }
    }
  }
  const auto is_float = [](const Port& input) { return IsFloat(input.dtype); };
  if (!std::ranges::all_of(release.signature.inputs(), is_float))
    TryExtremeIntegers(release, trial, rows);
}

}  // namespace ferry::serving
