#include "compiler/codegen/llvm/machine_code.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "common/status.h"
#include "compiler/codegen/llvm/emit_kernel.h"
#include "compiler/codegen/llvm/words.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

namespace ferry {
namespace {

constexpr size_t kKernelsPerFile = 4;

// The kernels come vectorised and unrolled, so these only have to tidy them. A GPU's threads are
// scalar, and need no vectors but those of loads and stores.
constexpr const char* kCpuPipeline =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm),"
    "early-cse,adce)";
constexpr const char* kGpuPipeline =
    "function(sroa,scalarizer,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm),early-cse,adce)";

std::unique_ptr<llvm::TargetMachine> MakeMachine(const Target& target) {
  [[maybe_unused]] static const bool kInitialised = [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    return true;
  }();
  std::string error;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(target.llvm_triple, error);
  if (backend == nullptr) Bug("%s", error);
  std::string cpu;
  std::string features = "+" + absl::StrJoin(target.features, ",+");
  if (!target.llvm_tune_feature.empty()) features += ",+" + target.llvm_tune_feature;
  if (target.gpu) {
    cpu = absl::StrFormat("sm_%d", target.gpu->compute_capability);
    features = absl::StrFormat("+ptx%d", target.gpu->ptx_version);
  }
  return std::unique_ptr<llvm::TargetMachine>(backend->createTargetMachine(
      target.llvm_triple, cpu, features, llvm::TargetOptions(), llvm::Reloc::PIC_));
}

void Optimise(llvm::Module& module, llvm::TargetMachine& machine, const char* pipeline) {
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
  if (llvm::Error error = builder.parsePassPipeline(passes, pipeline)) {
    Bug("%s", llvm::toString(std::move(error)));
  }
  passes.run(module, modules);
}

// Strength reduction sees through a minimum or a maximum, and then computes it afresh for each
// address in an inner loop. It does not see through a freeze.
void HideBounds(llvm::Module& module) {
  for (llvm::Function& function : module) {
    for (llvm::Instruction& bound : llvm::make_early_inc_range(llvm::instructions(function))) {
      if (!llvm::isa<llvm::MinMaxIntrinsic>(bound) || bound.getType()->isVectorTy()) continue;
      llvm::Value* hidden = llvm::IRBuilder<>(bound.getNextNode()).CreateFreeze(&bound);
      bound.replaceUsesWithIf(hidden,
                              [&](const llvm::Use& use) { return use.getUser() != hidden; });
    }
  }
}

std::string CompileModule(const Target& target, FileType type,
                          const std::function<void(llvm::Module&)>& fill) {
  const std::unique_ptr<llvm::TargetMachine> machine = MakeMachine(target);
  llvm::LLVMContext context;
  llvm::Module module("kernels", context);
  module.setTargetTriple(target.llvm_triple);
  module.setDataLayout(machine->createDataLayout());
  fill(module);
  std::string problems;
  llvm::raw_string_ostream log(problems);
  if (llvm::verifyModule(module, &log)) Bug("bad LLVM IR: %s", problems);
  Optimise(module, *machine, target.gpu ? kGpuPipeline : kCpuPipeline);
  if (!target.gpu) HideBounds(module);
  if (target.architecture == "armv7") std::ranges::for_each(module, UseLongMultiplies);

  llvm::SmallString<0> contents;
  llvm::raw_svector_ostream stream(contents);
  llvm::legacy::PassManager passes;
  const auto form = type == FileType::kObject ? llvm::CodeGenFileType::ObjectFile
                                              : llvm::CodeGenFileType::AssemblyFile;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, form)) Bug("LLVM cannot write code");
  passes.run(module);
  return std::string(contents);
}

}  // namespace

std::string CompileFile(std::span<const LoweredKernel> kernels, const Target& target,
                        FileType type) {
  return CompileModule(target, type, [&](llvm::Module& module) {
    module.getContext().setDiscardValueNames(true);
    for (const LoweredKernel& kernel : kernels) {
      target.gpu ? EmitCudaKernel(kernel, target, module) : EmitCpuKernel(kernel, target, module);
    }
  });
}

std::string CompileHelpers(const Target& target) {
  return CompileModule(target, FileType::kObject, EmitHelpers);
}

std::vector<std::string> CompileFiles(std::span<const LoweredKernel> kernels, const Target& target,
                                      FileType type,
                                      const std::function<void(int done)>& progress) {
  const size_t count =
      std::max<size_t>((kernels.size() + kKernelsPerFile - 1) / kKernelsPerFile, 1);
  std::vector<std::string> files(count);
  std::atomic<size_t> next = 0;
  std::atomic<int> done = 0;
  const auto work = [&](bool reports) {
    // If one thread fails, the others stop too.
    const absl::Cleanup stop = [&] { next = count; };
    for (size_t i = next++; i < count; i = next++) {
      if (reports) progress(done);
      const std::span<const LoweredKernel> rest = kernels.subspan(i * kKernelsPerFile);
      const std::span<const LoweredKernel> part =
          rest.first(std::min(rest.size(), kKernelsPerFile));
      files[i] = CompileFile(part, target, type);
      done += static_cast<int>(part.size());
    }
  };
  std::vector<std::future<void>> workers;
  while (workers.size() + 1 < std::min<size_t>(std::thread::hardware_concurrency(), count)) {
    workers.push_back(std::async(std::launch::async, work, false));
  }
  work(true);
  for (std::future<void>& worker : workers) worker.get();
  return files;
}

}  // namespace ferry
