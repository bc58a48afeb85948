// A CPU kernel: one thread, which runs a range of tasks in whole vectors.

#include "common/status.h"
#include "compiler/codegen/llvm/emit_kernel.h"
#include "compiler/codegen/llvm/emitter.h"
#include "compiler/loop/index.h"
#include "llvm/IR/Module.h"

namespace ferry {
namespace {

using llvm::Value;
using loop::Expr;

// The arguments of a kernel.
enum Argument : uint8_t { kBuffers, kScalars, kBegin, kEnd, kScratch, kError };

// A load whose mask is false reads from a block of zeros, which is as large as any vector.
constexpr int kZeroBytes = 2048;

llvm::Function* DeclareKernel(const std::string& name, const Target& target, llvm::Module& module) {
  llvm::IRBuilder<> b(module.getContext());
  llvm::Type* pointer = b.getPtrTy();
  auto* type = llvm::FunctionType::get(
      b.getVoidTy(), {pointer, pointer, b.getInt64Ty(), b.getInt64Ty(), pointer, pointer}, false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
  function->setDoesNotThrow();
  function->addFnAttr("no-builtins");
  function->addFnAttr("tune-cpu", target.llvm_tune_cpu);
  // Without these, x86 declines its widest registers.
  function->addFnAttr("prefer-vector-width", std::to_string(8 * target.vector_bytes));
  function->addFnAttr("min-legal-vector-width", std::to_string(8 * target.vector_bytes));
  return function;
}

class CpuEmitter : public Emitter {
 public:
  CpuEmitter(const LoweredKernel& lowered, const Target& target, llvm::Module& module)
      : Emitter(lowered, target, DeclareKernel(lowered.kernel.name, target, module),
                static_cast<int>(module.getDataLayout().getPointerSizeInBits())),
        is_avx2_(target.Has("avx2") && !target.Has("avx512f")) {}

  void EmitFunction() {
    const loop::Kernel& kernel = lowered_.kernel;
    for (unsigned i = 0; i < kernel.buffers.size(); ++i) {
      buffers_[kernel.buffers[i]] = LoadArgument(kBuffers, b_.getPtrTy(), i);
    }
    for (unsigned i = 0; i < lowered_.scalars.size(); ++i) {
      scalars_.push_back(AsIndex(LoadArgument(kScalars, b_.getInt64Ty(), i)));
    }
    Loop(kernel.task, AsIndex(function_->getArg(kBegin)), AsIndex(function_->getArg(kEnd)),
         kernel.body);
    b_.CreateRetVoid();
  }

 private:
  // A task has one thread.
  void operator()(const loop::Barrier&) override {}
  void operator()(const loop::Shuffle&) override { Bug("a CPU has no warps"); }

  void operator()(const loop::Allocate& allocate) override {
    if (!allocate.scratch_place.defined()) return Emitter::operator()(allocate);
    buffers_[allocate.buffer] = b_.CreateGEP(
        StoredType(allocate.buffer, 1), function_->getArg(kScratch), Emit(allocate.scratch_place));
  }

  void operator()(const loop::Store& store) override {
    const int lanes = store.index.lanes();
    Value* value = b_.CreateZExt(Emit(store.value, lanes), StoredType(store.buffer, lanes));
    const llvm::Align align(ByteWidth(store.buffer->dtype));
    const std::optional<Expr> base = DenseBase(store.index);
    Value* address = Address(store.buffer, base.value_or(store.index));
    if (base && store.mask.lanes() == 1) {
      Branch(Emit(store.mask), [&] { b_.CreateAlignedStore(value, address, align); });
    } else if (base) {
      b_.CreateMaskedStore(value, address, align, Emit(store.mask));
    } else {
      b_.CreateMaskedScatter(value, address, align, Emit(store.mask, lanes));
    }
  }

  void operator()(const loop::Prefetch& prefetch) override {
    // For reading data, into the second level of cache.
    b_.CreateIntrinsic(
        b_.getVoidTy(), llvm::Intrinsic::prefetch,
        {Address(prefetch.buffer, prefetch.index), b_.getInt32(0), b_.getInt32(2), b_.getInt32(1)});
  }

  Value* Load(const Expr& load) override {
    const Expr& index = load.arg(0);
    const Expr& mask = load.arg(1);
    llvm::Type* type = StoredType(load->buffer, load.lanes());
    const llvm::Align align(ByteWidth(load.dtype()));
    const auto load_if = [&](Value* wanted, llvm::Type* as, Value* address) {
      if (wanted != b_.getTrue()) address = b_.CreateSelect(wanted, address, Zeros());
      return b_.CreateAlignedLoad(as, address, align);
    };
    Value* value = llvm::Constant::getNullValue(type);
    if (const std::optional<Expr> base = DenseBase(index)) {
      Value* address = Address(load->buffer, *base);
      if (mask.lanes() == 1) return load_if(Emit(mask), type, address);
      // Where LLVM 19 splits a masked load over AVX2's registers, it may read a part whose mask is
      // all false as if it were all true.
      if (!is_avx2_ || load.lanes() * ByteWidth(load->buffer->dtype) <= kAvx2Bytes)
        return b_.CreateMaskedLoad(type, address, align, Emit(mask), value);
    }
    // Lane by lane is as fast as a gather instruction, and much faster where that is microcoded.
    for (int lane = 0; lane < load.lanes(); ++lane) {
      Value* wanted = LaneOf(Emit(mask), lane);
      Value* address = LaneAddress(load->buffer, index, lane);
      value = b_.CreateInsertElement(value, load_if(wanted, type->getScalarType(), address), lane);
    }
    return value;
  }

  void ReportError(Value* code) override {
    b_.CreateAlignedStore(code, function_->getArg(kError), llvm::Align(4))
        ->setAtomic(llvm::AtomicOrdering::Monotonic);
  }

  Value* LoadArgument(Argument array, llvm::Type* type, unsigned i) {
    return b_.CreateLoad(type, b_.CreateConstGEP1_32(type, function_->getArg(array), i));
  }

  Value* Zeros() {
    auto* type = llvm::ArrayType::get(b_.getInt8Ty(), kZeroBytes);
    llvm::Module& module = *function_->getParent();
    return module.getOrInsertGlobal("zeros", type, [&] {
      auto* zeros = new llvm::GlobalVariable(module, type, /*isConstant=*/false,
                                             llvm::GlobalValue::InternalLinkage,
                                             llvm::Constant::getNullValue(type), "zeros");
      zeros->setAlignment(llvm::Align(64));
      return zeros;
    });
  }

  static constexpr int kAvx2Bytes = 32;
  const bool is_avx2_;
};

}  // namespace

void EmitCpuKernel(const LoweredKernel& kernel, const Target& target, llvm::Module& module) {
  CpuEmitter(kernel, target, module).EmitFunction();
}

}  // namespace ferry
