#include "client/model.h"

#include <utility>

#include "client/tune/records.h"
#include "common/about.h"
#include "common/file.h"
#include "common/module_file.h"
#include "common/status.h"
#include "device_agents/runtime/signature.h"

namespace ferry {
namespace {

absl::StatusOr<Model> Read(ModelSource source) {
  if (LooksLikeModule(source.contents)) {
    FERRY_ASSIGN_OR_RETURN(Module module, ParseVerifiedModule(source.contents));
    return ModelOf(std::move(module));
  }
  FERRY_ASSIGN_OR_RETURN(ModelInterface interface, ReadInterface(source));
  return Model{std::move(source), std::move(interface)};
}

}  // namespace

absl::StatusOr<Model> OpenModel(const std::filesystem::path& path) {
  FERRY_ASSIGN_OR_RETURN(Bytes contents, MapFile(path));
  // Absolute, so that external data is still found after a change of the working directory.
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return About(path, Read({std::move(contents), error ? path : absolute}));
}

absl::StatusOr<Model> ParseModel(std::string_view contents) {
  FERRY_ASSIGN_OR_RETURN(Bytes copy, Catch([&] { return Bytes::CopyOf(contents); }));
  return Read({.contents = std::move(copy)});
}

absl::StatusOr<Model> ModelOf(Module module) {
  FERRY_ASSIGN_OR_RETURN(const Signature signature, Signature::Parse(module));
  return Model{std::move(module), {.inputs = signature.inputs(), .outputs = signature.outputs()}};
}

absl::StatusOr<Precision> ParsePrecision(const std::string& name) {
  if (name == "fp32" || name == "int8") return Precision::kFloat32;
  if (name == "fp16") return Precision::kFloat16;
  return absl::InvalidArgumentError(absl::StrFormat(
      "precision \"%s\" is not supported; this version has fp32, fp16 and int8", name));
}

absl::StatusOr<std::string> PrecisionOf(const Module& module, const std::string& asked) {
  constexpr std::string_view kPrefix = "precision=";
  std::string compiled = "fp32";
  for (const std::string& option : module.manifest.build().options()) {
    if (option.starts_with(kPrefix)) compiled = option.substr(kPrefix.size());
  }
  if (asked == "fp32" || asked == compiled) return compiled;
  return absl::InvalidArgumentError(
      absl::StrFormat("the module was compiled for %s; to use %s, give the model that it came from",
                      compiled, asked));
}

absl::StatusOr<Module> CompileModel(const Model& model, const std::vector<std::string>& targets,
                                    CompileOptions options) {
  const auto* source = std::get_if<ModelSource>(&model.contents);
  if (source == nullptr) {
    return absl::InvalidArgumentError(
        "the model is a module, which is compiled already; give the ONNX or .fg file");
  }
  for (const std::string& name : targets.empty() ? std::vector<std::string>{"host"} : targets) {
    FERRY_ASSIGN_OR_RETURN(options.targets.emplace_back(),
                           Catch([&] { return TunedTarget(name); }));
  }
  return Compile(*source, options);
}

}  // namespace ferry
