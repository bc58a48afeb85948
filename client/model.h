// A model as a user hands it over: ONNX, a graph in text form, or a compiled module.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "common/module.h"
#include "compiler/compile.h"

namespace ferry {

// Copies share the model's bytes.
struct Model {
  std::variant<ModelSource, Module> contents;
  ModelInterface interface;
};

// Each tells the kind of model by content, and refuses one that is damaged or unsupported.
absl::StatusOr<Model> OpenModel(const std::filesystem::path& path);
absl::StatusOr<Model> ParseModel(std::string_view contents);  // Takes a copy.

absl::StatusOr<Model> ModelOf(Module module);

// "fp32", "fp16", or "int8", which keeps as float32 what it does not quantise.
absl::StatusOr<Precision> ParsePrecision(const std::string& name);

// The one that the module was compiled for. It is an error if `asked` is neither that nor the
// default.
absl::StatusOr<std::string> PrecisionOf(const Module& module, const std::string& asked);

// Compiles ahead of time for the named targets, or for "host" if there are none. It uses no cache.
absl::StatusOr<Module> CompileModel(const Model& model, const std::vector<std::string>& targets,
                                    CompileOptions options);

}  // namespace ferry
