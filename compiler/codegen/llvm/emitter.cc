#include "compiler/codegen/llvm/emitter.h"

#include <algorithm>

#include "common/status.h"
#include "compiler/codegen/llvm/words.h"
#include "compiler/loop/index.h"
#include "compiler/loop/words.h"

namespace ferry {

using llvm::BasicBlock;
using llvm::Value;
using loop::Expr;
using loop::Opcode;

Emitter::Emitter(const LoweredKernel& lowered, const Target& target, llvm::Function* function,
                 int index_bits)
    : lowered_(lowered),
      target_(target),
      function_(function),
      b_(NewBlock()),
      math_(b_, index_bits) {}

void Emitter::operator()(const loop::For& loop) {
  Value* begin = Emit(loop.begin);
  Loop(loop.variable, begin, Emit(loop.end), loop.body);
}

void Emitter::operator()(const loop::If& branch) {
  Branch(Emit(branch.condition), [&] { Emit(branch.then_body); }, [&] { Emit(branch.else_body); });
}

void Emitter::operator()(const loop::Declare& declare) {
  Define(declare.variable, Emit(declare.value, declare.variable.lanes()));
}

void Emitter::operator()(const loop::Assign& assign) {
  b_.CreateStore(Emit(assign.value, assign.variable.lanes()),
                 variables_.at(assign.variable->integer));
}

void Emitter::operator()(const loop::Allocate& allocate) {
  llvm::AllocaInst* memory =
      Slot(llvm::ArrayType::get(StoredType(allocate.buffer, 1), allocate.elements));
  memory->setAlignment(llvm::Align(64));
  buffers_[allocate.buffer] = memory;
}

void Emitter::Emit(const loop::Block& block) {
  for (const loop::Stmt& stmt : block) {
    // A variable or memory may change between statements.
    values_.clear();
    std::visit(*this, stmt);
  }
}

Value* Emitter::Emit(const Expr& expr) {
  if (const auto found = values_.find(expr.get()); found != values_.end()) {
    return found->second.second;
  }
  Value* value = EmitNew(expr);
  values_.emplace(expr.get(), std::pair(expr, value));
  return value;
}

Value* Emitter::Emit(const Expr& expr, int lanes) { return math_.Spread(Emit(expr), lanes); }

Value* Emitter::Emit(const Size& size) {
  Value* offset = llvm::ConstantInt::get(IndexType(), size.offset(), /*IsSigned=*/true);
  if (size.constant()) return offset;
  const auto found = std::ranges::find(lowered_.scalars, size - size.offset());
  if (found == lowered_.scalars.end()) Bug("the size %s is not a scalar", ToString(size));
  return b_.CreateNSWAdd(scalars_[found - lowered_.scalars.begin()], offset);
}

void Emitter::Define(const Expr& variable, Value* value) {
  b_.CreateStore(value, variables_[variable->integer] = Slot(value->getType()));
}

void Emitter::Loop(const Expr& variable, Value* begin, Value* end, const loop::Block& body) {
  BasicBlock* before = b_.GetInsertBlock();
  BasicBlock* head = NewBlock();
  BasicBlock* after = NewBlock();
  b_.CreateCondBr(b_.CreateICmpSLT(begin, end), head, after);
  b_.SetInsertPoint(head);
  llvm::PHINode* counter = b_.CreatePHI(IndexType(), 2);
  Define(variable, counter);
  Emit(body);
  Value* next = b_.CreateNSWAdd(counter, llvm::ConstantInt::get(IndexType(), 1));
  counter->addIncoming(begin, before);
  counter->addIncoming(next, b_.GetInsertBlock());
  b_.CreateCondBr(b_.CreateICmpSLT(next, end), head, after);
  b_.SetInsertPoint(after);
}

void Emitter::Branch(Value* condition, const std::function<void()>& if_true,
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

llvm::AllocaInst* Emitter::Slot(llvm::Type* type) {
  BasicBlock& entry = function_->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

Value* Emitter::AsIndex(Value* int64) {
  return b_.CreateTrunc(int64, int64->getType()->getWithNewType(IndexType()));
}

llvm::Type* Emitter::StoredType(const loop::Buffer& buffer, int lanes) const {
  const DType dtype = buffer->dtype == DType::kBool ? DType::kUInt8 : buffer->dtype;
  return math_.TypeOf({.dtype = dtype, .lanes = lanes});
}

// The constant part is a step of its own, so that it lands in the instruction's displacement.
Value* Emitter::Address(const loop::Buffer& buffer, const Expr& index) {
  const int64_t offset = index.opcode() == Opcode::kLinear ? index->sizes.back().offset() : 0;
  llvm::Type* type = StoredType(buffer, 1);
  return b_.CreateGEP(type, b_.CreateGEP(type, buffers_.at(buffer), Emit(index - offset)),
                      Emit(Size(offset)));
}

Value* Emitter::LaneAddress(const loop::Buffer& buffer, const Expr& index, int lane) {
  if (index.lanes() == 1) return Address(buffer, index);
  const Expr lanes = loop::Lane(index.lanes());
  llvm::Type* type = StoredType(buffer, 1);
  if (const std::optional<Size> stride = StrideOf(index, lanes)) {
    Value* step = b_.CreateNSWMul(Emit(*stride), Emit(Size(lane)));
    return b_.CreateGEP(type, Address(buffer, index - lanes * *stride), step);
  }
  return b_.CreateGEP(type, buffers_.at(buffer), LaneOf(Emit(index), lane));
}

Value* Emitter::LaneOf(Value* value, int lane) {
  return value->getType()->isVectorTy() ? b_.CreateExtractElement(value, lane) : value;
}

BasicBlock* Emitter::NewBlock() {
  return BasicBlock::Create(function_->getContext(), "", function_);
}

Value* Emitter::EmitNew(const Expr& e) {
  switch (e.opcode()) {
    case Opcode::kConstant: return math_.Constant(e);
    case Opcode::kVariable: return b_.CreateLoad(math_.TypeOf(e.type()), variables_.at(e->integer));
    case Opcode::kLane: return b_.CreateStepVector(math_.TypeOf(e.type()));
    case Opcode::kLinear: return Linear(e);
    case Opcode::kCast: return math_.Cast(Emit(e.arg(0)), e.arg(0).type(), e.type());
    case Opcode::kBitcast: return b_.CreateBitCast(Emit(e.arg(0)), math_.TypeOf(e.type()));
    case Opcode::kLoad: return e.dtype() == DType::kBool ? b_.CreateIsNotNull(Load(e)) : Load(e);
    case Opcode::kCheckedIndex: return CheckedIndex(e);
    case Opcode::kLaneOf: return LaneOf(Emit(e.arg(0)), static_cast<int>(e->integer));
    case Opcode::kJoinLanes: return b_.CreateBitCast(Emit(e.arg(0)), math_.TypeOf(e.type()));
    case Opcode::kReduceLanes:
      return math_.ReduceLanes(e->combine, Emit(e.arg(0)), e.arg(0).type());
    case Opcode::kReduce: Bug("a reduction was not lowered");
    default: break;
  }
  std::vector<Value*> x;
  for (const Expr& arg : e->args) x.push_back(Emit(arg, e.lanes()));
  if (e.opcode() == Opcode::kSelect) return b_.CreateSelect(Emit(e.arg(0)), x[1], x[2]);
  if (e.opcode() >= Opcode::kDotUnsigned && e.opcode() <= Opcode::kPopcount)
    return EmitWordOperation(b_, target_, e.opcode(), x);
  if (e.opcode() == Opcode::kZip) {
    std::vector<int> sources(e.lanes());
    for (int lane = 0; lane < e.lanes(); ++lane) sources[lane] = ZipSource(e, lane);
    return b_.CreateShuffleVector(x[0], x[1], sources);
  }
  if (e.opcode() == Opcode::kDiv && e.type().is_index) {
    return math_.DivideIndex(x[0], x[1], !(e.arg(0) >= 0).Is(true));
  }
  return math_.Apply(e.opcode(), e.arg(0).type(), x);
}

// Adds from the outermost loop's terms inwards, so that each partial sum can leave its loop.
Value* Emitter::Linear(const Expr& e) {
  const Size& constant = e->sizes.back();
  Value* sum = Emit(constant - constant.offset());
  for (size_t i = 0; i < e->args.size(); ++i) {
    const int lanes = e->args[i].lanes();
    Value* term = b_.CreateNSWMul(Emit(e->args[i]), math_.Spread(Emit(e->sizes[i]), lanes));
    sum = b_.CreateNSWAdd(math_.Spread(sum, lanes), term);
  }
  return b_.CreateNSWAdd(sum, math_.Spread(Emit(Size(constant.offset())), e.lanes()));
}

Value* Emitter::CheckedIndex(const Expr& check) {
  const int lanes = check.lanes();
  Value* value = Emit(check.arg(0), lanes);
  Value* extent = math_.Spread(b_.CreateSExt(Emit(check->sizes[0]), b_.getInt64Ty()), lanes);
  Value* valid = b_.CreateICmpULT(value, extent);
  if (!check->text.empty()) {
    Value* fails = b_.CreateAnd(b_.CreateNot(valid), Emit(check.arg(1), lanes));
    const auto code = std::ranges::find(lowered_.errors, check->text) - lowered_.errors.begin() + 1;
    Branch(lanes == 1 ? fails : b_.CreateOrReduce(fails), [&] { ReportError(b_.getInt32(code)); });
  }
  return AsIndex(b_.CreateSelect(valid, value, llvm::Constant::getNullValue(value->getType())));
}

}  // namespace ferry
