// The files beside a model that hold its tensors.

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>

#include "common/bytes.h"

namespace ferry::onnx_import {

// A model may only name files in its own folder or below it, so that compiling one from a stranger
// cannot copy other files into a module.
class ExternalData {
 public:
  // With an empty path, every location is refused.
  explicit ExternalData(std::filesystem::path model_path) : model_path_(std::move(model_path)) {}

  // The file at a location that the model gives. Throws Error.
  std::filesystem::path Locate(const std::string& location) const;

  // A mapping of part of that file. Throws Error.
  Bytes Map(const std::string& location, uint64_t offset, uint64_t size);

 private:
  std::filesystem::path model_path_;
  std::map<std::string, Bytes> files_;
};

}  // namespace ferry::onnx_import
