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

  const loop::Expr& thread = kernel.kernel.thread;
  const int64_t threads = thread.defined() ? ExtentOf(thread).constant().value() : 1;
  return absl::StrFormat(
      "#version 450\n\nlayout(local_size_x = %d) in;\n%s\n%svoid main() {\n%s}\n", threads,
      memory.Declarations(), source::GlslFunctionsFor(body.text()), body.text());
}

}  // namespace ferry
