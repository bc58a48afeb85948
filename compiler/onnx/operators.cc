#include "compiler/onnx/operators.h"

#include <map>
#include <ranges>

#include "absl/strings/str_split.h"

namespace ferry::onnx_import {
namespace {

constexpr std::string_view kMicrosoftDomain = "com.microsoft";

// By domain and name.
using Table = std::map<std::pair<std::string_view, std::string_view>, std::vector<Operator>>;

std::vector<Parameter> ParseParameters(std::string_view names) {
  const std::vector<std::string> words = absl::StrSplit(std::string(names), ' ', absl::SkipEmpty());
  std::vector<Parameter> parameters;
  for (const std::string& word : words) {
    const size_t begin = word.find_first_not_of("$^@[~");
    parameters.push_back({.name = word.substr(begin, word.find_last_not_of("?*") + 1 - begin),
                          .optional = word.ends_with('?'),
                          .variadic = word.find('*') != std::string::npos,
                          .needs_value = word.starts_with('$'),
                          .type_only = word.starts_with('^'),
                          .is_element_type = word.starts_with('@'),
                          .may_be_sequence = word.starts_with('['),
                          .may_be_narrow = word.starts_with('~')});
  }
  return parameters;
}

Table MakeTable() {
  Table table;
  const auto add = [&](std::string_view domain,
                       std::initializer_list<OperatorRows (*)()> families) {
    for (const auto family : families) {
      for (const OperatorRow& row : family()) {
        table[{domain, row.op}].push_back(
            {row, ParseParameters(row.inputs), ParseParameters(row.attributes)});
      }
    }
  };
  add("", {ActivationOperators, AttentionOperators,     ConstantOperators,     ContractionOperators,
           ControlOperators,    EinsumOperators,        ElementwiseOperators,  IndexingOperators,
           LossOperators,       NormalizationOperators, QuantisationOperators, RandomOperators,
           RecurrentOperators,  ReductionOperators,     ResizeOperators,       SamplingOperators,
           ScatterOperators,    SelectionOperators,     SequenceOperators,     ShapeOperators,
           SignalOperators,     SliceOperators,         TrigonometryOperators, WindowOperators});
  add(kMicrosoftDomain,
      {FusedLayerOperators, GroupQueryOperators, QuantisedOperators, TransformerOperators});
  for (const Operator& form : FerryOperators()) table[{kFerryDomain, form.row.op}] = {form};
  return table;
}

}  // namespace

const Parameter* Operator::InputAt(size_t position) const {
  if (position < inputs.size()) return &inputs[position];
  return !inputs.empty() && inputs.back().variadic ? &inputs.back() : nullptr;
}

std::optional<OpsetRange> OpsetsOf(std::string_view domain) {
  if (domain.empty()) return OpsetRange{7, 27};
  if (domain == kFerryDomain || domain == kMicrosoftDomain) return OpsetRange{1, 1};
  return std::nullopt;
}

const std::vector<Operator>& FormsOf(std::string_view domain, std::string_view op) {
  static const Table kTable = MakeTable();
  static const std::vector<Operator> kNone;
  const auto found = kTable.find({domain, op});
  return found == kTable.end() ? kNone : found->second;
}

const Operator* FindOperator(std::string_view domain, std::string_view op, int64_t opset) {
  for (const Operator& form : std::views::reverse(FormsOf(domain, op))) {
    if (form.row.since <= opset) return &form;
  }
  return nullptr;
}

}  // namespace ferry::onnx_import
