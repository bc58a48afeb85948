// How a unary call brings a module to a hub: a session puts the blobs in the hub's cache and holds
// them there, and the call names them by the manifest. Functions here throw Error.

#pragma once

#include <functional>

#include "rpc/blob_cache.h"
#include "rpc/connection.h"

namespace ferry {

// The client's side. `options` are for their `on_upload`.
void WithStashed(Connection& hub, const Module& module, const LoadOptions& options,
                 const WaitCheck& check, const std::function<void()>& call);

// The hub's side.
Module MapStashed(BlobCache& cache, const proto::Manifest& manifest, const WaitCheck& check);

}  // namespace ferry
