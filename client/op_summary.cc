#include "client/op_summary.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "compiler/graph/text.h"

namespace ferry {

std::vector<const OpDef::AttrDef*> AttrsInOrder(const OpDef& op) {
  std::vector<const OpDef::AttrDef*> attrs;
  for (const OpDef::AttrDef& attr : op.attrs) attrs.push_back(&attr);
  std::ranges::stable_partition(attrs,
                                [](const OpDef::AttrDef* attr) { return !attr->default_value; });
  return attrs;
}

std::string SignatureOf(const OpDef& op) {
  constexpr std::array kMarks = {"", "?", "...", "..."};
  const std::string inputs =
      absl::StrJoin(op.inputs, ", ", [&](std::string* out, const OpDef::InputDef& input) {
        *out += input.name + kMarks[static_cast<int>(input.arity)];
      });
  const std::string attrs =
      absl::StrJoin(AttrsInOrder(op), ", ", [](std::string* out, const OpDef::AttrDef* attr) {
        *out +=
            attr->default_value ? attr->name + "=" + AttrText(*attr->default_value) : attr->name;
      });
  return absl::StrFormat("%s(%s%s%s)", op.name, inputs, inputs.empty() || attrs.empty() ? "" : "; ",
                         attrs);
}

std::string KindName(AttrKind kind) {
  constexpr std::array kNames = {"int", "float", "string", "ints", "tensor"};
  return kNames[static_cast<int>(kind)];
}

std::string PatternName(Fusion pattern) {
  constexpr std::array kNames = {"elementwise", "broadcast",      "injective",
                                 "reduction",   "fusable output", "opaque"};
  return kNames[static_cast<int>(pattern)];
}

std::string GradientOf(const OpDef& op) {
  if (op.flat) return "zero";
  return op.gradient || op.expand ? "yes" : "none";
}

}  // namespace ferry
