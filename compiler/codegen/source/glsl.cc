#include "compiler/codegen/source/glsl.h"

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "compiler/codegen/source/glsl_arithmetic.h"
#include "compiler/codegen/source/glsl_library.h"
#include "compiler/codegen/source/glsl_memory.h"
#include "compiler/codegen/source/printer.h"

namespace ferry {
namespace {

// SPIR-V's OpSDot, which this version of GLSL has no name for. A format of 0 is four packed bytes.
constexpr char kDotBytes[] = R"(#extension GL_EXT_spirv_intrinsics : require

spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int DotBytes(int a, int b, spirv_literal int format);
)";

}  // namespace

std::string PrintGlsl(const LoweredKernel& kernel) {
  source::Writer body;
  source::GlslArithmetic math(body);
  source::GlslMemory memory(kernel, body);
  source::PrintBody(kernel, math, memory, body);
  return absl::StrFormat(
      "#version 450\n%s\nlayout(local_size_x = %d) in;\n%s\n%svoid main() {\n%s}\n",
      absl::StrContains(body.text(), "DotBytes(") ? kDotBytes : "", kernel.threads,
      memory.Declarations(), source::GlslFunctionsFor(body.text()), body.text());
}

}  // namespace ferry
