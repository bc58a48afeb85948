// The bodies of inference over HTTP: JSON, and after it the bytes of any binary tensors. Functions
// here throw Error or Refusal.

#pragma once

#include "proto/inference.pb.h"
#include "server/http/message.h"

namespace ferry::http {

// The header that gives the length of the JSON, where bytes follow it.
inline constexpr const char* kJsonLengthHeader = "inference-header-content-length";

// With raw contents, and no model's name.
inference::ModelInferRequest ReadInferRequest(const Request& request);

// Each output is in the form that the request asked for.
Response WriteInferResponse(const inference::ModelInferRequest& request,
                            const inference::ModelInferResponse& response);

}  // namespace ferry::http
