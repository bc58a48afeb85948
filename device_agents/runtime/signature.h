// A module's inputs and outputs, and how input tensors give its symbols their values.

#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/module.h"
#include "common/port.h"
#include "common/size.h"
#include "common/tensor.h"
#include "proto/module.pb.h"

namespace ferry {

class Signature {
 public:
  // How the error for a check that fails begins.
  static constexpr std::string_view kFailedCheck = "the inputs' shapes do not suit the model";

  // Refuses an unknown type, a malformed size, and a symbol that no input gives a value.
  static absl::StatusOr<Signature> Parse(const proto::Manifest& manifest);
  // The same, with the inputs' defaults.
  static absl::StatusOr<Signature> Parse(const Module& module);

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const std::set<std::string>& symbols() const { return symbols_; }

  // The value of every symbol, if `inputs` have the right count, types and shapes, and pass the
  // manifest's checks. An error names the input and what was expected.
  absl::StatusOr<SymbolValues> Bind(std::span<const Tensor> inputs) const;

  // Parses a size of the same manifest. Throws Error if it is malformed or has an unknown symbol.
  Size ReadSize(const std::string& text) const;

  // Has Bind() test one more check of the same manifest. Throws as ReadSize() does.
  void AddCheck(const proto::Check& check);

 private:
  struct Check {
    Size left;
    bool equal;  // Or else at most.
    Size right;
    std::string reason;
  };

  explicit Signature(const proto::Manifest& manifest);

  void RequireKnownSymbols(const Size& size) const;
  void RequireShape(size_t input, const Tensor& tensor, const SymbolValues& values) const;
  void RequirePasses(const Check& check, const SymbolValues& values) const;
  std::string Origins(const Shape& sizes, const SymbolValues& values) const;

  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::set<std::string> symbols_;
  std::vector<Check> checks_;
};

// Throws Error if one would be negative.
Dims OutputDims(const Port& output, const SymbolValues& symbols);

// Throws the Error for a manifest that breaks the rules of proto/module.proto.
[[noreturn]] void InvalidManifest(const std::string& how);

}  // namespace ferry
