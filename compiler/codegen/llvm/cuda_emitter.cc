// A CUDA kernel: the body is one thread of one block. Its vectors are split into scalars before
// they reach PTX, except where an aligned run of elements moves to or from memory at once.

#include <algorithm>
#include <set>
#include <utility>

#include "common/status.h"
#include "compiler/codegen/llvm/emit_kernel.h"
#include "compiler/codegen/llvm/emitter.h"
#include "compiler/loop/index.h"
#include "compiler/loop/rewrite.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/Module.h"

namespace ferry {
namespace {

using llvm::Value;
using loop::Expr;
namespace intrinsic = llvm::Intrinsic;

// NVPTX's address spaces.
constexpr unsigned kGlobal = 1;
constexpr unsigned kShared = 3;

constexpr int kWarpSize = 32;
constexpr int kWordBits = 32;

// A contraction's stage of 16 steps on an 8x8 tile is within these. Unrolled, its loads have fixed
// offsets, and ptxas starts them well before they are needed.
constexpr int64_t kMostUnrolledTrips = 16;
constexpr int64_t kMostUnrolledOperations = 2048;
// With no loop around it, LLVM sinks the arithmetic into the branches that store its results, and
// all that was loaded must wait in registers.
constexpr int64_t kMostOutsideLoops = 256;

bool RepaysUnrolling(loop::Block body, int64_t trips, bool in_loop) {
  bool innermost = true;
  ForEachStmt(body,
              [&](loop::Stmt& stmt) { innermost &= !std::holds_alternative<loop::For>(stmt); });
  if (!innermost || trips > kMostUnrolledTrips) return false;
  int64_t operations = 0;
  ForEachExpr(body, [&](Expr& expr) {
    Walk(expr, [&](const Expr& part) {
      if (!part->args.empty() && !part.type().is_index) operations += part.lanes();
    });
  });
  return trips * operations <= (in_loop ? kMostUnrolledOperations : kMostOutsideLoops);
}

// Whether each thread accumulates a tile of at least 4x4 values.
bool KeepsTile(loop::Block body) {
  std::set<int64_t> assigned;
  int values = 0;
  ForEachStmt(body, [&](loop::Stmt& stmt) {
    const auto* assign = std::get_if<loop::Assign>(&stmt);
    if (assign != nullptr && assigned.insert(assign->variable->integer).second) {
      values += assign->variable.lanes();
    }
  });
  return values >= 16;
}

llvm::Function* DeclareKernel(const LoweredKernel& lowered, llvm::Module& module) {
  llvm::LLVMContext& context = module.getContext();
  llvm::IRBuilder<> b(context);
  const std::vector<loop::Buffer>& buffers = lowered.kernel.buffers;
  std::vector<llvm::Type*> parameters(buffers.size() + (lowered.errors.empty() ? 0 : 1),
                                      b.getPtrTy());
  parameters.insert(parameters.end(), 1 + lowered.scalars.size(), b.getInt32Ty());
  auto* function =
      llvm::Function::Create(llvm::FunctionType::get(b.getVoidTy(), parameters, false),
                             llvm::Function::ExternalLinkage, lowered.kernel.name, module);
  function->setDoesNotThrow();
  function->setConvergent();
  function->addFnAttr("no-builtins");
  // These two let a load go through the read-only cache, as ld.global.nc.
  for (unsigned i = 0; i < buffers.size(); ++i) {
    function->addParamAttr(i, llvm::Attribute::NoAlias);
    if (!lowered.written.contains(buffers[i])) function->addParamAttr(i, llvm::Attribute::ReadOnly);
  }
  const auto annotate = [&](const char* key, int value) {
    module.getOrInsertNamedMetadata("nvvm.annotations")
        ->addOperand(llvm::MDNode::get(
            context, {llvm::ValueAsMetadata::get(function), llvm::MDString::get(context, key),
                      llvm::ValueAsMetadata::get(b.getInt32(value))}));
  };
  annotate("kernel", 1);
  annotate("reqntidx", lowered.threads);
  // Unless told that one block is enough, ptxas may spill to fit more on a multiprocessor.
  if (KeepsTile(lowered.kernel.body)) annotate("minctasm", 1);
  return function;
}

class CudaEmitter : public Emitter {
 public:
  CudaEmitter(const LoweredKernel& lowered, const Target& target, llvm::Module& module)
      : Emitter(lowered, target, DeclareKernel(lowered, module), kWordBits) {}

  void EmitFunction() {
    const loop::Kernel& kernel = lowered_.kernel;
    llvm::Argument* argument = function_->arg_begin();
    const auto next_pointer = [&] {
      return b_.CreateAddrSpaceCast(argument++, b_.getPtrTy(kGlobal));
    };
    for (const loop::Buffer& buffer : kernel.buffers) buffers_[buffer] = next_pointer();
    if (!lowered_.errors.empty()) error_ = next_pointer();
    Value* first_task = argument++;
    while (argument != function_->arg_end()) scalars_.push_back(argument++);

    Define(kernel.task, b_.CreateNSWAdd(first_task, Call(intrinsic::nvvm_read_ptx_sreg_ctaid_x)));
    llvm::CallInst* thread = Call(intrinsic::nvvm_read_ptx_sreg_tid_x);
    thread->addRangeRetAttr({llvm::APInt(kWordBits, 0), llvm::APInt(kWordBits, lowered_.threads)});
    Define(kernel.thread, thread);
    Emit(kernel.body);
    b_.CreateRetVoid();
  }

 private:
  void operator()(const loop::For& loop) override {
    const std::optional<Size> count = (loop.end - loop.begin).size();
    const std::optional<int64_t> trips = count ? count->constant() : std::nullopt;
    if (!trips || !RepaysUnrolling(loop.body, *trips, in_loop_)) {
      const bool was_in_loop = std::exchange(in_loop_, true);
      Emitter::operator()(loop);
      in_loop_ = was_in_loop;
      return;
    }
    Value* begin = Emit(loop.begin);
    for (int64_t trip = 0; trip < *trips; ++trip) {
      Define(loop.variable, b_.CreateNSWAdd(begin, b_.getInt32(trip)));
      Emit(loop.body);
    }
  }

  void operator()(const loop::Allocate& allocate) override {
    if (!allocate.shared) {
      Emitter::operator()(allocate);
      return;
    }
    // The copies of an unrolled loop share one array.
    if (buffers_.contains(allocate.buffer)) return;
    auto* type = llvm::ArrayType::get(StoredType(allocate.buffer, 1), allocate.elements);
    auto* array = new llvm::GlobalVariable(
        *function_->getParent(), type, /*isConstant=*/false, llvm::GlobalValue::InternalLinkage,
        llvm::UndefValue::get(type),
        absl::StrFormat("%s_shared%d", lowered_.kernel.name, buffers_.size()), nullptr,
        llvm::GlobalValue::NotThreadLocal, kShared);
    array->setAlignment(llvm::Align(kRunBytes));
    buffers_[allocate.buffer] = array;
  }

  void operator()(const loop::Barrier&) override {
    b_.CreateIntrinsic(b_.getVoidTy(), intrinsic::nvvm_barrier0, {});
  }

  void operator()(const loop::Shuffle& shuffle) override {
    const int threads = std::min(lowered_.threads, kWarpSize);
    if (lowered_.threads % threads != 0) Bug("a shuffle in a block with a ragged last warp");
    Value* members = b_.getInt(llvm::APInt::getLowBitsSet(kWordBits, threads));
    Value* value = Emit(shuffle.value);
    std::vector<Value*> words = ToWords({value});
    for (Value*& word : words) {
      word = Call(intrinsic::nvvm_shfl_sync_bfly_i32,
                  {members, word, b_.getInt32(shuffle.distance), b_.getInt32(kWarpSize - 1)});
    }
    Define(shuffle.variable, FromWords(words, value->getType(), 0));
  }

  void operator()(const loop::Prefetch&) override {}

  // Every lane is evaluated before any is stored.
  void operator()(const loop::Store& store) override {
    const int lanes = store.index.lanes();
    Value* value = b_.CreateZExt(Emit(store.value, lanes), StoredType(store.buffer, lanes));
    for (const Run& run : RunsOf(store.buffer, store.index, store.mask)) {
      std::vector<Value*> parts(run.length);
      for (int i = 0; i < run.length; ++i) parts[i] = LaneOf(value, run.first_lane + i);
      if (run.in_words) parts = ToWords(parts);
      Branch(run.wanted, [&] { b_.CreateAlignedStore(Join(parts), run.address, run.alignment); });
    }
  }

  // ptxas turns the branch around a masked load into a predicate.
  Value* Load(const Expr& load) override {
    llvm::Type* element = StoredType(load->buffer, 1);
    std::vector<Value*> lanes;
    for (const Run& run : RunsOf(load->buffer, load.arg(0), load.arg(1))) {
      const int count = run.in_words ? static_cast<int>(run.alignment.value()) / 4 : run.length;
      llvm::Type* type = run.in_words ? b_.getInt32Ty() : element;
      if (count > 1) type = llvm::FixedVectorType::get(type, count);
      Value* slot = Slot(type);
      b_.CreateStore(llvm::Constant::getNullValue(type), slot);
      Branch(run.wanted,
             [&] { b_.CreateStore(b_.CreateAlignedLoad(type, run.address, run.alignment), slot); });
      Value* loaded = b_.CreateLoad(type, slot);
      std::vector<Value*> parts(count);
      for (int i = 0; i < count; ++i) parts[i] = LaneOf(loaded, i);
      for (int i = 0; i < run.length; ++i) {
        lanes.push_back(run.in_words ? FromWords(parts, element, i) : parts[i]);
      }
    }
    return Join(lanes);
  }

  void ReportError(Value* code) override {
    b_.CreateAlignedStore(code, error_, llvm::Align(4), /*isVolatile=*/true);
  }

  // The lanes of an access that one instruction moves.
  struct Run {
    int first_lane, length;
    Value *address, *wanted;
    llvm::Align alignment;  // Its size too.
    // Narrow elements travel packed, as PTX's vectors have at most four parts.
    bool in_words;
  };

  std::vector<Run> RunsOf(const loop::Buffer& buffer, const Expr& index, const Expr& mask) {
    const int bytes = ByteWidth(buffer->dtype);
    int length = std::min(AlignedRun(index, mask), kRunBytes / bytes);
    if (length * bytes < 4) length = 1;
    std::vector<Run> runs;
    for (int lane = 0; lane < index.lanes(); lane += length) {
      runs.push_back({lane, length, LaneAddress(buffer, index, lane), LaneOf(Emit(mask), lane),
                      llvm::Align(length * bytes), /*in_words=*/length > 1 && bytes < 4});
    }
    return runs;
  }

  Value* Join(const std::vector<Value*>& lanes) {
    Value* vector = math_.Spread(lanes[0], static_cast<int>(lanes.size()));
    for (size_t i = 1; i < lanes.size(); ++i) vector = b_.CreateInsertElement(vector, lanes[i], i);
    return vector;
  }

  // The bits of scalars of one type, side by side in 32-bit words.
  std::vector<Value*> ToWords(const std::vector<Value*>& values) {
    const unsigned bits = values[0]->getType()->getScalarSizeInBits();
    std::vector<Value*> words;
    for (unsigned at = 0; at < values.size() * bits; at += std::min<unsigned>(bits, kWordBits)) {
      Value* whole = b_.CreateBitCast(values[at / bits], b_.getIntNTy(bits));
      Value* piece = b_.CreateZExtOrTrunc(b_.CreateLShr(whole, at % bits), b_.getInt32Ty());
      if (at % kWordBits == 0) words.push_back(b_.getInt32(0));
      words.back() = b_.CreateOr(words.back(), b_.CreateShl(piece, at % kWordBits));
    }
    return words;
  }

  // The reverse, for the scalar at `place`.
  Value* FromWords(const std::vector<Value*>& words, llvm::Type* type, int place) {
    const unsigned bits = type->getScalarSizeInBits();
    Value* whole = b_.getIntN(bits, 0);
    for (unsigned at = place * bits; at < (place + 1) * bits; at += kWordBits) {
      Value* piece = b_.CreateLShr(words[at / kWordBits], at % kWordBits);
      whole = b_.CreateOr(whole,
                          b_.CreateShl(b_.CreateZExtOrTrunc(piece, whole->getType()), at % bits));
    }
    return b_.CreateBitCast(whole, type);
  }

  llvm::CallInst* Call(intrinsic::ID id, llvm::ArrayRef<Value*> arguments = {}) {
    return b_.CreateIntrinsic(b_.getInt32Ty(), id, arguments);
  }

  Value* error_ = nullptr;
  bool in_loop_ = false;
};

}  // namespace

void EmitCudaKernel(const LoweredKernel& kernel, const Target& target, llvm::Module& module) {
  CudaEmitter(kernel, target, module).EmitFunction();
}

}  // namespace ferry
