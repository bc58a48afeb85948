#include "compiler/codegen/llvm/shared_object.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <span>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "common/status.h"
#include "compiler/codegen/llvm/emit_kernel.h"
#include "compiler/codegen/llvm/link.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

namespace ferry {
namespace {

// Kernels for one object file. Threads take whole objects, so the bytes do not depend on how many
// threads there are.
constexpr size_t kKernelsPerObject = 4;

// The kernels come vectorised and unrolled, so this only has to tidy them.
constexpr const char* kPipeline =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm),"
    "early-cse,adce)";

std::unique_ptr<llvm::TargetMachine> MakeMachine(const Target& target) {
  [[maybe_unused]] static const bool kInitialised = [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    return true;
  }();
  std::string error;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(target.llvm_triple, error);
  if (backend == nullptr) Bug("%s", error);
  return std::unique_ptr<llvm::TargetMachine>(backend->createTargetMachine(
      target.llvm_triple, "", "+" + absl::StrJoin(target.features, ",+"), llvm::TargetOptions(),
      llvm::Reloc::PIC_));
}

void Optimise(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, kPipeline)) {
    Bug("%s", llvm::toString(std::move(error)));
  }
  passes.run(module, modules);
}

std::string CompileFile(std::span<const LoweredKernel> kernels, const Target& target,
                        llvm::CodeGenFileType type) {
  const std::unique_ptr<llvm::TargetMachine> machine = MakeMachine(target);
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("kernels", context);
  module.setTargetTriple(target.llvm_triple);
  module.setDataLayout(machine->createDataLayout());
  for (const LoweredKernel& kernel : kernels) EmitKernel(kernel, target, module);
  std::string problems;
  llvm::raw_string_ostream log(problems);
  if (llvm::verifyModule(module, &log)) Bug("bad LLVM IR: %s", problems);
  Optimise(module, *machine);

  llvm::SmallString<0> contents;
  llvm::raw_svector_ostream stream(contents);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, type)) Bug("LLVM cannot write code");
  passes.run(module);
  return std::string(contents);
}

}  // namespace

Bytes CompileSharedObject(const std::vector<LoweredKernel>& kernels, const Target& target,
                          const Dump& dump, const std::function<void(int done)>& progress) {
  // Even a module with no kernels has one object.
  const size_t count =
      std::max<size_t>((kernels.size() + kKernelsPerObject - 1) / kKernelsPerObject, 1);
  std::vector<std::string> objects(count);
  std::atomic<size_t> next = 0;
  std::atomic<int> done = 0;
  const auto work = [&](bool reports) {
    // If one thread fails, the others stop too.
    const absl::Cleanup stop = [&] { next = count; };
    for (size_t i = next++; i < count; i = next++) {
      if (reports) progress(done);
      const std::span<const LoweredKernel> rest = std::span(kernels).subspan(i * kKernelsPerObject);
      const std::span<const LoweredKernel> part =
          rest.first(std::min(rest.size(), kKernelsPerObject));
      objects[i] = CompileFile(part, target, llvm::CodeGenFileType::ObjectFile);
      done += static_cast<int>(part.size());
    }
  };
  std::vector<std::future<void>> workers;
  while (workers.size() + 1 < std::min<size_t>(std::thread::hardware_concurrency(), count)) {
    workers.push_back(std::async(std::launch::async, work, false));
  }
  work(true);
  for (std::future<void>& worker : workers) worker.get();

  for (const LoweredKernel& kernel : kernels) {
    dump.Write(kernel.kernel.name + ".s", [&] {
      return CompileFile({&kernel, 1}, target, llvm::CodeGenFileType::AssemblyFile);
    });
  }
  return LinkSharedObject(objects);
}

}  // namespace ferry
