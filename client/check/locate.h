// Finds where in a model a run went wrong, by running it again with every kernel's result exposed.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/check/compare.h"
#include "compiler/compile.h"
#include "device_agents/runtime/device.h"

namespace ferry {

struct Culprit {
  enum class Kind : uint8_t {
    kDiverges,   // From its own definition, computed on the host in float32.
    kRewritten,  // It follows its definition, but the reference's nodes give other values.
    kMakesNan,
  };

  Kind kind;
  std::string kernel;
  // The nodes of the user's model that it computes.
  std::vector<std::string> nodes;
  std::string detail;
};

// A run to repeat. The options have the device's target, and fix the inputs' sizes.
struct Rerun {
  const ModelSource& source;
  const CompileOptions& options;
  // In the order of the module's.
  std::span<const Tensor> inputs;
  Device& device;
  Device& host;
  const LoadOptions& load;
  const CallOptions& call;
};

struct Sought {
  Culprit::Kind kind;
  Tolerance tolerance;
};

// The first kernel of a kind that is sought, where the most telling is listed first. Throws Error.
std::optional<Culprit> Locate(const Rerun& rerun, const std::vector<Sought>& sought);

}  // namespace ferry
