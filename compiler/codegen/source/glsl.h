// The loop IR as GLSL, and GLSL as SPIR-V.

#pragma once

#include <string>

#include "compiler/codegen/lower.h"

namespace ferry {

// A compute shader as device_agents/vulkan/shader_abi.h describes. It needs nothing beyond Vulkan
// 1.1, except shaderFloat64 if the kernel has float64 in it. An index has 32 bits.
std::string PrintGlsl(const LoweredKernel& kernel);

// The bytes of the SPIR-V module. May be called from several threads. Throws Error.
std::string CompileGlsl(const std::string& source);

}  // namespace ferry
