// The --input flags: which file feeds which of a model's inputs.

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/arrays/feeds.h"

namespace ferry {

// Reads each file once, as it may be a pipe. Both methods throw Error.
class InputFiles {
 public:
  // Stands for an array that depends on the input that it feeds, as a picture's does.
  using Maker = std::function<Tensor(const Port& input)>;
  // Reads further kinds of file. It gives null for one that is not of them.
  using Decoder = std::function<Maker(std::string_view contents)>;

  // Each flag is FILE or NAME=FILE, where FILE is a .npy, a .npz, an ONNX tensor, or for `decoder`.
  explicit InputFiles(const std::vector<std::string>& flags, const Decoder& decoder = nullptr);

  // Arrays with no name go, in order, to the inputs that the others leave.
  Feeds FeedsFor(const std::vector<Port>& inputs) const;

 private:
  struct Array {
    std::optional<std::string> name;
    // An ONNX tensor's own name, which counts only if the model has such an input.
    std::optional<std::string> suggested_name;
    std::variant<Tensor, Maker> contents;
    std::string path;

    Tensor For(const Port& input) const;
  };

  void Read(const std::optional<std::string>& name, const std::string& path,
            const Decoder& decoder);

  std::vector<Array> arrays_;
};

}  // namespace ferry
