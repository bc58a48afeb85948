#include "client/json.h"

#include <cmath>

#include "client/json_text.h"
#include "client/manifest_summary.h"
#include "client/op_summary.h"
#include "common/size.h"
#include "compiler/graph/text.h"

namespace ferry {
namespace {

// A number, or else the symbol or the expression.
Json SizeJson(const Size& size) {
  return size.constant() ? Json(*size.constant()) : Json(size.symbol().value_or(ToString(size)));
}

Json SignatureJson(const proto::TensorSignature& tensor) {
  const auto size_json = [](const std::string& text) { return SizeJson(ParseSize(text)); };
  return {{"name", tensor.name()},
          {"type", tensor.dtype()},
          {"shape", Array(tensor.shape(), size_json)}};
}

Json VariantJson(const proto::Manifest& manifest, const proto::Variant& variant) {
  const auto kernel_json = [](const KernelSummary& kernel) -> Json {
    return {{"name", kernel.name},
            {"nodes", kernel.nodes},
            {"flops", SizeJson(kernel.flops)},
            {"bytes", SizeJson(kernel.bytes)}};
  };
  const auto serial_json = [](const SerialSummary& serial) -> Json {
    return {{"name", serial.name}, {"nodes", serial.nodes}};
  };
  Json layers = Json::array();
  for (const proto::Layer& layer : variant.layers())
    layers.push_back(
        {{"node", layer.node()}, {"arithmetic", layer.arithmetic()}, {"reason", layer.reason()}});
  const proto::Requirements& needs = variant.requirements();
  return {
      {"target", variant.target()},
      {"requires",
       {{"kind", needs.kind()},
        {"architecture", needs.architecture()},
        {"features", Array(needs.features())}}},
      {"code_bytes", CodeBytes(manifest, variant)},
      {"weight_bytes", WeightBytes(manifest, variant)},
      {"kernels", Array(KernelsOf(variant), kernel_json)},
      {"layers", layers},
      {"serial", Array(SerialOperatorsOf(variant), serial_json)},
  };
}

// JSON has no infinity, so that is a string.
Json DefaultJson(const Attr& value) {
  if (const auto* size = std::get_if<Size>(&value)) return SizeJson(*size);
  if (const auto* sizes = std::get_if<Shape>(&value)) return Array(*sizes, SizeJson);
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  const auto* real = std::get_if<double>(&value);
  return real != nullptr && std::isfinite(*real) ? Json(*real) : Json(AttrText(value));
}

Json OpJson(const OpDef* op) {
  const auto input_json = [](const OpDef::InputDef& input) -> Json {
    return {{"name", input.name},
            {"optional", input.arity == OpDef::Arity::kOptional},
            {"variadic", input.arity >= OpDef::Arity::kOneOrMore}};
  };
  const auto attr_json = [](const OpDef::AttrDef* attr) -> Json {
    return {{"name", attr->name},
            {"type", KindName(attr->kind)},
            {"default", attr->default_value ? DefaultJson(*attr->default_value) : Json()}};
  };
  return {{"name", op->name},
          {"signature", SignatureOf(*op)},
          {"description", op->description},
          {"inputs", Array(op->inputs, input_json)},
          {"attributes", Array(AttrsInOrder(*op), attr_json)},
          {"results", op->results},
          {"pattern", PatternName(op->pattern)},
          {"gradient", GradientOf(*op)}};
}

}  // namespace

std::string OpsJson(const std::vector<const OpDef*>& ops) {
  return Dump({{"ops", Array(ops, OpJson)}});
}

std::string ManifestJson(const proto::Manifest& manifest) {
  const proto::BuildInfo& build = manifest.build();
  const auto variant_json = [&](const proto::Variant& each) { return VariantJson(manifest, each); };
  return Dump({
      {"inputs", Array(manifest.inputs(), SignatureJson)},
      {"outputs", Array(manifest.outputs(), SignatureJson)},
      {"build",
       {{"compiler_version", build.compiler_version()},
        {"options", Array(build.options())},
        {"source_hash", build.source_hash()}}},
      {"targets", Array(manifest.variants(), variant_json)},
  });
}

}  // namespace ferry
