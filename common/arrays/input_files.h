// The --input flags: which file feeds which of a model's inputs.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/arrays/feeds.h"

namespace ferry {

// Reads each file once, as it may be a pipe. Both methods throw Error.
class InputFiles {
 public:
  // Each flag is FILE or NAME=FILE, where FILE is a .npy, a .npz or an ONNX tensor.
  explicit InputFiles(const std::vector<std::string>& flags);

  // Arrays with no name go, in order, to the inputs that the others leave.
  Feeds FeedsFor(const std::vector<Port>& inputs) const;

 private:
  struct Array {
    std::optional<std::string> name;
    // An ONNX tensor's own name, which counts only if the model has such an input.
    std::optional<std::string> suggested_name;
    Tensor tensor;
    std::string path;
  };

  void Read(const std::optional<std::string>& name, const std::string& path);

  std::vector<Array> arrays_;
};

}  // namespace ferry
