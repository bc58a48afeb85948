// The JSON that `--json` prints of benchmarks, modules and operators.

#pragma once

#include <string>
#include <vector>

#include "client/bench_report.h"
#include "proto/module.pb.h"

namespace ferry {

struct OpDef;

std::string BenchJson(const std::vector<BenchReport>& reports);
// Throws Error if the manifest is damaged.
std::string ManifestJson(const proto::Manifest& manifest);
std::string OpsJson(const std::vector<const OpDef*>& ops);

}  // namespace ferry
