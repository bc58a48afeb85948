// The --top and --labels flags: a classifier's best scores, by name. These throw Error.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/arrays/output_files.h"

namespace ferry {

// Text with a label on each line; or JSON: a list, or an object keyed by class, which may be the
// "id2label" of a Hugging Face config.json.
std::vector<std::string> ReadLabels(const std::string& path);

// For each row of each output, the `count` highest scores. Classes lie along the last axis that is
// longer than 1. With labels, it shows only the outputs that have a class for each, and there must
// be one.
std::string DescribeTopClasses(const NamedTensors& outputs, int64_t count,
                               const std::vector<std::string>& labels);

}  // namespace ferry
