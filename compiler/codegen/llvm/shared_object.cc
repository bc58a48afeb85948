#include "compiler/codegen/llvm/shared_object.h"

#include "compiler/codegen/llvm/link.h"
#include "compiler/codegen/llvm/machine_code.h"

namespace ferry {

Bytes CompileSharedObject(const std::vector<LoweredKernel>& kernels, const Target& target,
                          const Dump& dump, const std::function<void(int done)>& progress) {
  std::vector<std::string> objects = CompileFiles(kernels, target, FileType::kObject, progress);
  if (target.address_bits == 32) objects.push_back(CompileHelpers(target));
  for (const LoweredKernel& kernel : kernels) {
    dump.Write(kernel.kernel.name + ".s",
               [&] { return CompileFile({&kernel, 1}, target, FileType::kAssembly); });
  }
  return LinkSharedObject(objects, target);
}

}  // namespace ferry
