// Modules on their way from one machine to another. Functions here throw Error.

#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "common/module.h"
#include "proto/device.pb.h"

namespace ferry {

// Keeps only the variant that `device` will run, and empties the blobs that it does not use, so
// that a module for several targets costs no more to send than a module for one.
void KeepVariantFor(const proto::DeviceInfo& device, proto::Manifest& manifest);

// Joins each blob from its pieces, which count from 0, and verifies it.
Module AssembleModule(
    proto::Manifest manifest,
    const std::function<std::string(const std::string& hash, int64_t piece)>& read_piece);

}  // namespace ferry
