// Turns the kernels of a fused graph into a variant's program and code.

#pragma once

#include "common/bytes.h"
#include "compiler/dump.h"
#include "compiler/passes/pipeline.h"
#include "compiler/passes/plan_memory.h"
#include "compiler/target/target.h"
#include "proto/module.pb.h"

namespace ferry {

// Fills in the variant's kernels, program, checks and requirements, and returns its code. Its
// buffers are the plan's storages.
Bytes BuildProgram(const Graph& fused, const MemoryPlan& plan, const Target& target,
                   const Dump& dump, const Progress& progress, proto::Variant& variant);

proto::Check ToProto(const Check& check);

}  // namespace ferry
