// The JSON that `--json` prints of modules and operators.

#pragma once

#include <string>
#include <vector>

#include "proto/module.pb.h"

namespace ferry {

struct OpDef;

// Throws Error if the manifest is damaged.
std::string ManifestJson(const proto::Manifest& manifest);
std::string OpsJson(const std::vector<const OpDef*>& ops);

}  // namespace ferry
