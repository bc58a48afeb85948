// The table of supported ONNX operators. Each family's file holds its rows and their functions.

#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/graph/graph.h"

namespace ferry::onnx_import {

class NodeReader;

// What a node's outputs become. Those that the model does not ask for may be left out.
struct Results : Values {
  Results(Value value) : Values{value} {}                // NOLINT(google-explicit-constructor)
  Results(Values values) : Values(std::move(values)) {}  // NOLINT(google-explicit-constructor)
};

using ImportFunction = std::function<Results(NodeReader&)>;

// One form of an operator, which holds from opset `since` until the operator's next row.
//
// `inputs` and `attributes` are names with spaces between. An input may be marked:
//   name?   optional      $name  its value is best known when compiling, and may have to be
//   name*   one or more   ^name  only its type and shape are read
//   name*?  any number    [name  it may be a sequence
//                         ~name  it may be an initializer of 2 or 4 bits, which is read as bytes
// An attribute marked @name holds an element type.
struct OperatorRow {
  static constexpr int kAnyCount = std::numeric_limits<int>::max();

  std::string_view op;
  int since;
  std::string_view inputs;
  std::string_view attributes;
  ImportFunction import;
  int max_outputs = 1;
};

using OperatorRows = std::vector<OperatorRow>;

OperatorRows ActivationOperators();
OperatorRows AttentionOperators();
OperatorRows ConstantOperators();
OperatorRows ContractionOperators();
OperatorRows ControlOperators();
OperatorRows EinsumOperators();
OperatorRows ElementwiseOperators();
OperatorRows IndexingOperators();
OperatorRows LossOperators();
OperatorRows NormalizationOperators();
OperatorRows QuantisationOperators();
OperatorRows RandomOperators();
OperatorRows RecurrentOperators();
OperatorRows ReductionOperators();
OperatorRows ResizeOperators();
OperatorRows SamplingOperators();
OperatorRows ScatterOperators();
OperatorRows SelectionOperators();
OperatorRows SequenceOperators();
OperatorRows ShapeOperators();
OperatorRows SignalOperators();
OperatorRows SliceOperators();
OperatorRows TrigonometryOperators();
OperatorRows WindowOperators();
// Of the domain com.microsoft.
OperatorRows FusedLayerOperators();
OperatorRows GroupQueryOperators();
OperatorRows QuantisedOperators();
OperatorRows TransformerOperators();

// An input or attribute of a row, with its marks read.
struct Parameter {
  std::string name;
  bool optional, variadic, needs_value, type_only, is_element_type, may_be_sequence, may_be_narrow;
};

// A row, with its names parsed.
struct Operator {
  OperatorRow row;
  std::vector<Parameter> inputs, attributes;

  // The parameter that takes a node's input at this position, or null if none does.
  const Parameter* InputAt(size_t position) const;
};

inline constexpr std::string_view kFerryDomain = "ferry";
std::vector<Operator> FerryOperators();

// The opsets of a domain that are supported. ONNX's own domain is "".
struct OpsetRange {
  int oldest, newest;
};
std::optional<OpsetRange> OpsetsOf(std::string_view domain);

// The forms of an operator, oldest first. Empty if it is not supported.
const std::vector<Operator>& FormsOf(std::string_view domain, std::string_view op);

// The form that holds at this opset, or null.
const Operator* FindOperator(std::string_view domain, std::string_view op, int64_t opset);

}  // namespace ferry::onnx_import
