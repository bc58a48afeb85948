// ferry ops: the operators of the registry, or one of them in full.

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/json.h"
#include "client/op_summary.h"
#include "common/text.h"
#include "compiler/graph/text.h"
#include "compiler/ops/registry.h"

namespace ferry::cli {
namespace {

const OpDef* Find(const std::string& name) {
  std::vector<std::string> alike;
  for (const OpDef* op : PublicOps()) {
    if (op->name == name) return op;
    if (absl::StrContains(op->name, name) || absl::StrContains(name, op->name))
      alike.push_back(op->name);
  }
  Fail("there is no operator \"%s\"; %s", name,
       alike.empty() ? "`ferry ops` lists them all" : "there are: " + absl::StrJoin(alike, ", "));
}

std::string InFull(const OpDef& op) {
  Table facts;
  for (const OpDef::InputDef& input : op.inputs) {
    const bool variadic = input.arity >= OpDef::Arity::kOneOrMore;
    facts.push_back({"input", input.name,
                     variadic                                 ? "one or more"
                     : input.arity == OpDef::Arity::kOptional ? "optional"
                                                              : ""});
  }
  for (const OpDef::AttrDef* attr : AttrsInOrder(op)) {
    facts.push_back(
        {"attribute", attr->name,
         KindName(attr->kind) +
             (attr->default_value ? ", default " + AttrText(*attr->default_value) : "")});
  }
  for (const std::string& result : op.results) facts.push_back({"result", result, ""});
  facts.push_back({"pattern", PatternName(op.pattern), ""});
  facts.push_back({"gradient", GradientOf(op), ""});
  return absl::StrFormat("%s\n\n%s\n\n%s", SignatureOf(op), op.description,
                         FormatTable(facts, "  "));
}

}  // namespace

void OpsCommand(const Flags& flags, Console& console) {
  const std::vector<const OpDef*> ops =
      flags.op.empty() ? PublicOps() : std::vector{Find(flags.op)};
  if (flags.json) return console.Result(OpsJson(ops));
  if (!flags.op.empty()) return console.Result(InFull(*ops.front()));
  Table table;
  for (const OpDef* op : ops) {
    table.push_back({op->name, op->description.substr(0, (op->description + " ").find(". ") + 1)});
  }
  console.Result(FormatTable(table));
}

}  // namespace ferry::cli
