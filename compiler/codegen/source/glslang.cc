// The one file that includes glslang.

#include <glslang/Public/ResourceLimits.h>
#include <glslang/Public/ShaderLang.h>
#include <glslang/SPIRV/GlslangToSpv.h>

#include <vector>

#include "common/status.h"
#include "compiler/codegen/source/glsl.h"

namespace ferry {

std::string CompileGlsl(const std::string& source) {
  // glslang's tables of built-in functions are slow to make, so they last as long as the process.
  static const bool kStarted = glslang::InitializeProcess();
  if (!kStarted) Bug("glslang did not start");

  constexpr int kGlslVersion = 450;
  constexpr int kVulkanDialect = 100;
  constexpr auto kRules = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules);

  glslang::TShader shader(EShLangCompute);
  const char* text = source.c_str();
  shader.setStrings(&text, 1);
  shader.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan,
                     kVulkanDialect);
  shader.setEnvClient(glslang::EShClientVulkan, glslang::EShTargetVulkan_1_1);
  shader.setEnvTarget(glslang::EShTargetSpv, glslang::EShTargetSpv_1_3);
  if (!shader.parse(GetDefaultResources(), kGlslVersion, /*forwardCompatible=*/false, kRules)) {
    Bug("a shader does not compile: %s", shader.getInfoLog());
  }

  glslang::TProgram program;
  program.addShader(&shader);
  if (!program.link(kRules)) Bug("a shader does not link: %s", program.getInfoLog());

  std::vector<uint32_t> words;
  glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), words);
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint32_t)};
}

}  // namespace ferry
