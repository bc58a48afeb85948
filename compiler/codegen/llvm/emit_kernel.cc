#include "compiler/codegen/llvm/emit_kernel.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "common/status.h"
#include "compiler/codegen/llvm/arithmetic.h"
#include "compiler/loop/index.h"
#include "llvm/IR/Module.h"

namespace ferry {
namespace {

using llvm::BasicBlock;
using llvm::Value;
using loop::Expr;
using loop::Opcode;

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

class Emitter {
 public:
  Emitter(const LoweredKernel& lowered, llvm::Function* function)
      : lowered_(lowered), function_(function), b_(NewBlock()), math_(b_) {}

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

  void operator()(const loop::For& loop) {
    Value* begin = Emit(loop.begin);
    Loop(loop.variable, begin, Emit(loop.end), loop.body);
  }

  void operator()(const loop::If& branch) {
    Branch(
        Emit(branch.condition), [&] { Emit(branch.then_body); }, [&] { Emit(branch.else_body); });
  }

  void operator()(const loop::Declare& declare) {
    variables_[declare.variable->integer] = Slot(math_.TypeOf(declare.variable.type()));
    (*this)(loop::Assign{declare.variable, declare.value});
  }

  void operator()(const loop::Assign& assign) {
    b_.CreateStore(Emit(assign.value, assign.variable.lanes()),
                   variables_.at(assign.variable->integer));
  }

  void operator()(const loop::Allocate& allocate) {
    llvm::AllocaInst* memory =
        Slot(llvm::ArrayType::get(StoredType(allocate.buffer, 1), allocate.elements));
    memory->setAlignment(llvm::Align(64));
    buffers_[allocate.buffer] = memory;
  }

  void operator()(const loop::Store& store) {
    const int lanes = store.index.lanes();
    Value* value = b_.CreateZExt(Emit(store.value, lanes), StoredType(store.buffer, lanes));
    const llvm::Align align(ByteWidth(store.buffer->dtype));
    const std::optional<Expr> base = DenseBase(store.index);
    Value* address = Address(store.buffer, base.value_or(store.index));
    if (base && store.mask.lanes() == 1) {
      Branch(Emit(store.mask), [&] { b_.CreateAlignedStore(value, address, align); }, [] {});
    } else if (base) {
      b_.CreateMaskedStore(value, address, align, Emit(store.mask));
    } else {
      b_.CreateMaskedScatter(value, address, align, Emit(store.mask, lanes));
    }
  }

  void operator()(const loop::Prefetch& prefetch) {
    // For reading data, into the second level of cache.
    b_.CreateIntrinsic(
        b_.getVoidTy(), llvm::Intrinsic::prefetch,
        {Address(prefetch.buffer, prefetch.index), b_.getInt32(0), b_.getInt32(2), b_.getInt32(1)});
  }

  // A task has one thread.
  void operator()(const loop::Barrier&) {}

 private:
  BasicBlock* NewBlock() { return BasicBlock::Create(function_->getContext(), "", function_); }

  llvm::AllocaInst* Slot(llvm::Type* type) {
    BasicBlock& entry = function_->getEntryBlock();
    return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
  }

  Value* LoadArgument(Argument array, llvm::Type* type, unsigned i) {
    return b_.CreateLoad(type, b_.CreateConstGEP1_32(type, function_->getArg(array), i));
  }

  llvm::Type* IndexType() const { return math_.TypeOf(loop::kIndexType); }
  Value* AsIndex(Value* int64) {
    return b_.CreateTrunc(int64, int64->getType()->getWithNewType(IndexType()));
  }

  llvm::Type* StoredType(const loop::Buffer& buffer, int lanes) const {
    const DType dtype = buffer->dtype == DType::kBool ? DType::kUInt8 : buffer->dtype;
    return math_.TypeOf({.dtype = dtype, .lanes = lanes});
  }

  void Emit(const loop::Block& block) {
    for (const loop::Stmt& stmt : block) {
      // A variable or memory may change between statements.
      values_.clear();
      std::visit(*this, stmt);
    }
  }

  void Loop(const Expr& variable, Value* begin, Value* end, const loop::Block& body) {
    BasicBlock* before = b_.GetInsertBlock();
    BasicBlock* head = NewBlock();
    BasicBlock* after = NewBlock();
    b_.CreateCondBr(b_.CreateICmpSLT(begin, end), head, after);
    b_.SetInsertPoint(head);
    llvm::PHINode* counter = b_.CreatePHI(IndexType(), 2);
    b_.CreateStore(counter, variables_[variable->integer] = Slot(IndexType()));
    Emit(body);
    Value* next = b_.CreateNSWAdd(counter, llvm::ConstantInt::get(IndexType(), 1));
    counter->addIncoming(begin, before);
    counter->addIncoming(next, b_.GetInsertBlock());
    b_.CreateCondBr(b_.CreateICmpSLT(next, end), head, after);
    b_.SetInsertPoint(after);
  }

  void Branch(Value* condition, const std::function<void()>& if_true,
              const std::function<void()>& if_false) {
    if (condition == b_.getTrue()) {
      if_true();
      return;
    }
    BasicBlock* then_block = NewBlock();
    BasicBlock* else_block = NewBlock();
    BasicBlock* after = NewBlock();
    b_.CreateCondBr(condition, then_block, else_block);
    for (const auto& [block, body] : {std::pair(then_block, if_true), {else_block, if_false}}) {
      b_.SetInsertPoint(block);
      body();
      b_.CreateBr(after);
    }
    b_.SetInsertPoint(after);
  }

  Value* Emit(const Expr& expr, int lanes) { return math_.Spread(Emit(expr), lanes); }

  Value* Emit(const Expr& expr) {
    if (const auto found = values_.find(expr.get()); found != values_.end()) {
      return found->second.second;
    }
    Value* value = EmitNew(expr);
    values_.emplace(expr.get(), std::pair(expr, value));
    return value;
  }

  Value* EmitNew(const Expr& e) {
    switch (e.opcode()) {
      case Opcode::kConstant: return math_.Constant(e);
      case Opcode::kVariable:
        return b_.CreateLoad(math_.TypeOf(e.type()), variables_.at(e->integer));
      case Opcode::kLane: return b_.CreateStepVector(math_.TypeOf(e.type()));
      case Opcode::kLinear: return Linear(e);
      case Opcode::kCast: return math_.Cast(Emit(e.arg(0)), e.arg(0).type(), e.type());
      case Opcode::kBitcast: return b_.CreateBitCast(Emit(e.arg(0)), math_.TypeOf(e.type()));
      case Opcode::kLoad: return Load(e);
      case Opcode::kCheckedIndex: return CheckedIndex(e);
      case Opcode::kLaneOf: return b_.CreateExtractElement(Emit(e.arg(0)), e->integer);
      case Opcode::kReduceLanes:
        return math_.ReduceLanes(e->combine, Emit(e.arg(0)), e.arg(0).type());
      case Opcode::kReduce: Bug("a reduction was not lowered");
      default: break;
    }
    std::vector<Value*> x;
    for (const Expr& arg : e->args) x.push_back(Emit(arg, e.lanes()));
    if (e.opcode() == Opcode::kSelect) return b_.CreateSelect(Emit(e.arg(0)), x[1], x[2]);
    if (e.opcode() == Opcode::kDiv && e.type().is_index) {
      return math_.DivideIndex(x[0], x[1], !(e.arg(0) >= 0).Is(true));
    }
    return math_.Apply(e.opcode(), e.arg(0).type(), x);
  }

  Value* Emit(const Size& size) {
    Value* offset = llvm::ConstantInt::get(IndexType(), size.offset(), /*IsSigned=*/true);
    if (size.constant()) return offset;
    const auto found = std::ranges::find(lowered_.scalars, size - size.offset());
    if (found == lowered_.scalars.end()) Bug("the size %s is not a scalar", ToString(size));
    return b_.CreateNSWAdd(scalars_[found - lowered_.scalars.begin()], offset);
  }

  // Adds from the outermost loop's terms inwards, so that each partial sum can leave its loop.
  Value* Linear(const Expr& e) {
    const Size& constant = e->sizes.back();
    Value* sum = Emit(constant - constant.offset());
    for (size_t i = 0; i < e->args.size(); ++i) {
      const int lanes = e->args[i].lanes();
      Value* term = b_.CreateNSWMul(Emit(e->args[i]), math_.Spread(Emit(e->sizes[i]), lanes));
      sum = b_.CreateNSWAdd(math_.Spread(sum, lanes), term);
    }
    return b_.CreateNSWAdd(sum, math_.Spread(Emit(Size(constant.offset())), e.lanes()));
  }

  // The constant part is a step of its own, so that it lands in the instruction's displacement.
  Value* Address(const loop::Buffer& buffer, const Expr& index) {
    const int64_t offset = index.opcode() == Opcode::kLinear ? index->sizes.back().offset() : 0;
    llvm::Type* type = StoredType(buffer, 1);
    return b_.CreateGEP(type, b_.CreateGEP(type, buffers_.at(buffer), Emit(index - offset)),
                        Emit(Size(offset)));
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

  Value* Load(const Expr& load) {
    const Expr& index = load.arg(0);
    const Expr& mask = load.arg(1);
    llvm::Type* type = StoredType(load->buffer, load.lanes());
    const llvm::Align align(ByteWidth(load.dtype()));
    const auto load_if = [&](Value* wanted, llvm::Type* as, Value* address) {
      if (wanted != b_.getTrue()) address = b_.CreateSelect(wanted, address, Zeros());
      return b_.CreateAlignedLoad(as, address, align);
    };
    Value* zero = llvm::Constant::getNullValue(type);
    Value* value = zero;
    if (const std::optional<Expr> base = DenseBase(index)) {
      Value* address = Address(load->buffer, *base);
      value = mask.lanes() == 1 ? static_cast<Value*>(load_if(Emit(mask), type, address))
                                : b_.CreateMaskedLoad(type, address, align, Emit(mask), zero);
    } else {
      // Lane by lane is as fast as a gather instruction, and much faster where that is microcoded.
      for (int lane = 0; lane < load.lanes(); ++lane) {
        Value* wanted = mask.lanes() == 1 ? Emit(mask) : b_.CreateExtractElement(Emit(mask), lane);
        Value* address = LaneAddress(load, lane);
        value =
            b_.CreateInsertElement(value, load_if(wanted, type->getScalarType(), address), lane);
      }
    }
    return load.dtype() == DType::kBool ? b_.CreateICmpNE(value, zero) : value;
  }

  Value* LaneAddress(const Expr& load, int lane) {
    const Expr& index = load.arg(0);
    const Expr lanes = loop::Lane(index.lanes());
    llvm::Type* type = StoredType(load->buffer, 1);
    if (const std::optional<Size> stride = StrideOf(index, lanes)) {
      Value* step = b_.CreateNSWMul(Emit(*stride), Emit(Size(lane)));
      return b_.CreateGEP(type, Address(load->buffer, index - lanes * *stride), step);
    }
    return b_.CreateGEP(type, buffers_.at(load->buffer),
                        b_.CreateExtractElement(Emit(index), lane));
  }

  Value* CheckedIndex(const Expr& check) {
    const int lanes = check.lanes();
    Value* value = Emit(check.arg(0), lanes);
    Value* extent = math_.Spread(b_.CreateSExt(Emit(check->sizes[0]), b_.getInt64Ty()), lanes);
    Value* valid = b_.CreateICmpULT(value, extent);
    Value* fails = b_.CreateAnd(b_.CreateNot(valid), Emit(check.arg(1), lanes));
    const auto code = std::ranges::find(lowered_.errors, check->text) - lowered_.errors.begin() + 1;
    const auto report = [&] {
      b_.CreateAlignedStore(b_.getInt32(code), function_->getArg(kError), llvm::Align(4))
          ->setAtomic(llvm::AtomicOrdering::Monotonic);
    };
    Branch(lanes == 1 ? fails : b_.CreateOrReduce(fails), report, [] {});
    return AsIndex(b_.CreateSelect(valid, value, llvm::Constant::getNullValue(value->getType())));
  }

  const LoweredKernel& lowered_;
  llvm::Function* function_;
  llvm::IRBuilder<> b_;
  Arithmetic math_;
  std::map<loop::Buffer, Value*> buffers_;
  std::vector<Value*> scalars_;
  // The stack slot of each variable, by identity. LLVM moves them all to registers.
  std::unordered_map<int64_t, Value*> variables_;
  // The parts of the current statement that have been emitted. Holding each keeps its address.
  std::unordered_map<const loop::ExprNode*, std::pair<Expr, Value*>> values_;
};

}  // namespace

void EmitKernel(const LoweredKernel& kernel, const Target& target, llvm::Module& module) {
  Emitter(kernel, DeclareKernel(kernel.kernel.name, target, module)).EmitFunction();
}

}  // namespace ferry
