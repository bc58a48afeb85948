#include "compiler/codegen/source/glsl.h"

#include "absl/strings/str_format.h"
#include "compiler/codegen/source/glsl_arithmetic.h"
#include "compiler/codegen/source/glsl_library.h"
#include "compiler/codegen/source/glsl_memory.h"
#include "compiler/codegen/source/printer.h"

namespace ferry {

std::string PrintGlsl(const LoweredKernel& kernel) {
  source::Writer body;
  source::GlslArithmetic math(body);
  source::GlslMemory memory(kernel, body);
  source::PrintBody(kernel, math, memory, body);
  return absl::StrFormat(
      "#version 450\n\nlayout(local_size_x = %d) in;\n%s\n%svoid main() {\n%s}\n", kernel.threads,
      memory.Declarations(), source::GlslFunctionsFor(body.text()), body.text());
}

}  // namespace ferry
