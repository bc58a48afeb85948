#include "client/top_classes.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/about.h"
#include "common/status.h"
#include "common/text.h"

namespace ferry {
namespace {

using Json = nlohmann::json;

constexpr int64_t kRowsShown = 32;

// Keras's index has pairs such as ["n01440764", "tench"].
std::string LabelOf(const Json& entry, size_t index) {
  const Json& name = entry.is_array() && !entry.empty() ? entry.back() : entry;
  if (!name.is_string()) Fail("it has no name for class %d", index);
  return name.get<std::string>();
}

std::vector<std::string> JsonLabels(const Json& json) {
  const Json& table = json.contains("id2label") ? json["id2label"] : json;
  std::vector<std::string> labels;
  for (size_t i = 0; table.is_structured() && i < table.size(); ++i) {
    labels.push_back(
        LabelOf(table.is_array() ? table[i] : table.value(std::to_string(i), Json()), i));
  }
  return labels;
}

std::vector<std::string> ParseLabels(const std::string& text, bool named_json) {
  if (text.find('\0') != std::string::npos) Fail("it is not UTF-8 text; save it as that");
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (json.is_structured()) return JsonLabels(json);
  if (named_json) Fail("it is not a valid JSON list or object");
  const std::string lines =
      absl::StrReplaceAll(absl::StripPrefix(text, "\xef\xbb\xbf"), {{"\r\n", "\n"}, {"\r", "\n"}});
  std::vector<std::string> labels = absl::StrSplit(lines, '\n');
  for (std::string& label : labels) absl::StripAsciiWhitespace(&label);
  // A blank line before the last label is a class with no name.
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return labels;
}

// The output's shape, less the axes of 1 at its end; so the last is that of the classes.
Dims ClassShape(const Tensor& tensor) {
  Dims dims = tensor.dims();
  while (!dims.empty() && dims.back() == 1) dims.pop_back();
  return dims.empty() ? Dims{1} : dims;
}

// Ties go to the lower class, and NaN comes last.
Table BestOfRow(const Tensor& scores, int64_t start, int64_t classes, int64_t count,
                const std::vector<std::string>& labels) {
  std::vector<int64_t> order(classes);
  std::iota(order.begin(), order.end(), 0);
  const auto best = order.begin() + std::min(count, classes);
  std::ranges::partial_sort(order, best, {}, [&](int64_t index) {
    const double score = scores.DoubleAt(start + index);
    return std::tuple(std::isnan(score), std::isnan(score) ? 0 : -score, index);
  });
  order.erase(best, order.end());
  Table table;
  for (const int64_t index : order) {
    table.push_back({std::to_string(index), FormatElement(scores, start + index)});
    if (!labels.empty()) table.back().push_back(labels[index]);
  }
  return table;
}

}  // namespace

std::vector<std::string> ReadLabels(const std::string& path) {
  const std::string text(OrThrow(MapFile(path)).view());
  std::vector<std::string> labels =
      OrThrow(About(path, Catch([&] { return ParseLabels(text, path.ends_with(".json")); })));
  if (labels.empty()) Fail("%s holds no labels", path);
  return labels;
}

std::string DescribeTopClasses(const NamedTensors& outputs, int64_t count,
                               const std::vector<std::string>& labels) {
  std::string text;
  std::vector<std::string> misfits;
  for (const auto& [name, scores] : outputs) {
    Dims rows = ClassShape(scores);
    const int64_t classes = rows.back();
    rows.pop_back();
    if (!labels.empty() && classes != std::ssize(labels)) {
      misfits.push_back(absl::StrFormat("output \"%s\" has %d", name, classes));
      continue;
    }
    const int64_t row_count = classes == 0 ? 0 : scores.elements() / classes;
    for (int64_t row = 0; row < std::min(row_count, kRowsShown); ++row) {
      absl::StrAppendFormat(
          &text, "top of %s%s\n%s", Printable(name), row_count > 1 ? FormatPosition(rows, row) : "",
          FormatTable(BestOfRow(scores, row * classes, classes, count, labels), "  "));
    }
    if (row_count > kRowsShown) text += "and " + Count(row_count - kRowsShown, "more row") + "\n";
  }
  if (misfits.size() == outputs.size()) {
    Fail(
        "there are labels for %d classes, but %s; give one for each class, with no header and "
        "with the background only if the model has one",
        labels.size(), absl::StrJoin(misfits, " and "));
  }
  return text;
}

}  // namespace ferry
