// The JSON that `--json` prints. Scripts are written against it, so fields are only ever added.
// It is all ASCII: other characters are escaped, and bytes that are not UTF-8 become U+FFFD.

#pragma once

#include <string>
#include <vector>

#include "client/bench_report.h"
#include "proto/device.pb.h"
#include "proto/module.pb.h"

namespace ferry {

struct OpDef;

std::string DevicesJson(const std::vector<proto::DeviceInfo>& devices,
                        const std::vector<std::string>& notes);
std::string BenchJson(const std::vector<BenchReport>& reports);
// Throws Error if the manifest is damaged.
std::string ManifestJson(const proto::Manifest& manifest);
std::string OpsJson(const std::vector<const OpDef*>& ops);

}  // namespace ferry
