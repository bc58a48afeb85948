// The modules that a check runs beside the real one: the reference for a whole model, and probes,
// which show what each kernel computes. All of this throws Error.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/module.h"
#include "compiler/compile.h"
#include "compiler/passes/split_at_control.h"

namespace ferry {

struct Reference {
  // For the host, with the real module's inputs and outputs.
  Module module;
  // The model itself has float16 values, which the reference rounds at every node.
  bool has_float16 = false;
};

// The model legalized and nothing more: a kernel for each node, in the default schedule. It ignores
// the targets and the precision of `options`.
Reference CompileReference(const ModelSource& source, const CompileOptions& options);

// A module whose outputs are those of a segment, and then the results of its other kernels.
struct Probe {
  struct Kernel {
    // Its operators: "packed_conv_add_relu".
    std::string name;
    // The nodes of the user's model that it computes.
    std::vector<std::string> nodes;
    // The module's output that holds its result.
    uint32_t output;
  };

  Module module;
  // The count of the segment's own.
  size_t outputs = 0;
  // In the order in which they run.
  std::vector<Kernel> kernels;
};

// Compiles probes of a model's segments. A model with no control is one segment.
class ProbeCompiler {
 public:
  enum class Form : uint8_t {
    kReal,       // As Compile() makes it, for the first of the targets.
    kPlain,      // The same kernels and outputs, for the host, in float32 and the default schedule.
    kReference,  // As CompileReference() makes it.
  };

  ProbeCompiler(const ModelSource& source, CompileOptions options);

  // Null if the model has none.
  const proto::Control* control() const { return has_control_ ? &segments_.control : nullptr; }

  Probe Compile(uint32_t segment, Form form) const;

 private:
  CompileOptions options_;
  bool has_control_ = false;
  Segments segments_;
};

}  // namespace ferry
