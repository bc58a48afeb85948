#include "compiler/codegen/llvm/ptx.h"

#include <string>
#include <string_view>

#include "common/status.h"
#include "compiler/codegen/llvm/machine_code.h"

namespace ferry {

Bytes CompilePtx(const std::vector<LoweredKernel>& kernels, const Target& target, const Dump& dump,
                 const std::function<void(int done)>& progress) {
  // Each file opens with the same directives, which a module may have only once.
  constexpr std::string_view kLastDirective = ".address_size 64\n";
  std::string module;
  for (const std::string& file : CompileFiles(kernels, target, FileType::kAssembly, progress)) {
    const size_t last = file.find(kLastDirective);
    if (last == std::string::npos) Bug("LLVM's PTX has no header");
    module.append(file, module.empty() ? 0 : last + kLastDirective.size());
  }
  for (const LoweredKernel& kernel : kernels) {
    dump.Write(kernel.kernel.name + ".ptx",
               [&] { return CompileFile({&kernel, 1}, target, FileType::kAssembly); });
  }
  return Bytes::CopyOf(module);
}

}  // namespace ferry
