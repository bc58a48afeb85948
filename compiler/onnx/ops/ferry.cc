// The domain "ferry": each public operator of the registry, under its own name.

#include "compiler/graph/op.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/ops/registry.h"

namespace ferry::onnx_import {
namespace {

Attr ReadAttr(NodeReader& n, const OpDef::AttrDef& def) {
  switch (def.kind) {
    case AttrKind::kSize: return n.SizeOf(def.name);
    case AttrKind::kFloat: return n.Number(def.name);
    case AttrKind::kString: return n.String(def.name);
    case AttrKind::kSizes: return n.Sizes(def.name);
    default: return n.TensorOf(def.name);
  }
}

Operator FormOf(const OpDef& op) {
  const auto import = [&op](NodeReader& n) {
    Attrs attrs;
    for (const OpDef::AttrDef& def : op.attrs) {
      if (n.Has(def.name)) attrs[def.name] = ReadAttr(n, def);
    }
    return n.graph().AddNode(op, n.inputs(), std::move(attrs)).results();
  };
  Operator form{{.op = op.name,
                 .since = 1,
                 .import = import,
                 .max_outputs = static_cast<int>(op.results.size())}};
  for (const OpDef::InputDef& def : op.inputs) {
    form.inputs.push_back({.name = def.name,
                           .optional = def.arity == OpDef::Arity::kOptional,
                           .variadic = def.arity >= OpDef::Arity::kOneOrMore});
  }
  for (const OpDef::AttrDef& def : op.attrs) form.attributes.push_back({.name = def.name});
  return form;
}

}  // namespace

std::vector<Operator> FerryOperators() {
  std::vector<Operator> forms;
  for (const OpDef* op : PublicOps()) forms.push_back(FormOf(*op));
  return forms;
}

}  // namespace ferry::onnx_import
