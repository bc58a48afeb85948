// What a hub and its clients both know of published models.

#pragma once

#include <string>

#include "absl/status/status.h"
#include "proto/model_service.pb.h"

namespace ferry {

// The error for a name that is not served.
absl::Status NoSuchModel(const std::string& name);

// The limits, which a client checks before it compiles. Throws Error, naming the flag.
void CheckModelVersion(const proto::ModelVersion& version);

}  // namespace ferry
