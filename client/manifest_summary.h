// The facts about a module that users are shown. These throw Error if the manifest is damaged.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/size.h"
#include "proto/module.pb.h"

namespace ferry {

struct KernelSummary {
  std::string name;
  // The nodes of the user's model that it computes.
  std::vector<std::string> nodes;
  Size flops;
  Size bytes;
};

// One for each launch, in the program's order.
std::vector<KernelSummary> KernelsOf(const proto::Variant& variant);

// A branch, a loop or one of common/routines.h: what a device's CPU does itself, even for a GPU.
struct SerialSummary {
  std::string name;
  std::vector<std::string> nodes;
};

// In the program's order, with a branch or a loop before what is inside it.
std::vector<SerialSummary> SerialOperatorsOf(const proto::Variant& variant);

// The bytes of the blobs that hold the variant's code, and its weights.
uint64_t CodeBytes(const proto::Manifest& manifest, const proto::Variant& variant);
uint64_t WeightBytes(const proto::Manifest& manifest, const proto::Variant& variant);

}  // namespace ferry
