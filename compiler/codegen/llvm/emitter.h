// The walk that turns a kernel's statements and expressions into LLVM IR. A subclass adds what
// differs between processors: how arguments arrive, how memory is reached, and what threads share.

#pragma once

#include <functional>
#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compiler/codegen/llvm/arithmetic.h"
#include "compiler/codegen/lower.h"

namespace ferry {

class Emitter {
 public:
  virtual ~Emitter() = default;

  // For std::visit.
  virtual void operator()(const loop::For& loop);
  void operator()(const loop::If& branch);
  void operator()(const loop::Declare& declare);
  void operator()(const loop::Assign& assign);
  virtual void operator()(const loop::Allocate& allocate);
  virtual void operator()(const loop::Barrier& barrier) = 0;
  virtual void operator()(const loop::Shuffle& shuffle) = 0;
  virtual void operator()(const loop::Store& store) = 0;
  virtual void operator()(const loop::Prefetch& prefetch) = 0;

 protected:
  Emitter(const LoweredKernel& lowered, const Target& target, llvm::Function* function,
          int index_bits);

  // Gives a value of the buffer's StoredType().
  virtual llvm::Value* Load(const loop::Expr& load) = 0;
  virtual void ReportError(llvm::Value* code) = 0;

  void Emit(const loop::Block& block);
  llvm::Value* Emit(const loop::Expr& expr);
  llvm::Value* Emit(const loop::Expr& expr, int lanes);
  llvm::Value* Emit(const Size& size);

  void Define(const loop::Expr& variable, llvm::Value* value);
  void Loop(const loop::Expr& variable, llvm::Value* begin, llvm::Value* end,
            const loop::Block& body);
  // The bodies must not be the first to emit an expression that is used after them.
  void Branch(
      llvm::Value* condition, const std::function<void()>& if_true,
      const std::function<void()>& if_false = [] {});
  // Memory for one value of `type`. LLVM moves all that it can to registers.
  llvm::AllocaInst* Slot(llvm::Type* type);

  llvm::Value* AsIndex(llvm::Value* int64);
  llvm::Type* StoredType(const loop::Buffer& buffer, int lanes) const;
  llvm::Value* Address(const loop::Buffer& buffer, const loop::Expr& index);
  llvm::Value* LaneAddress(const loop::Buffer& buffer, const loop::Expr& index, int lane);
  // One lane of a vector, or a scalar itself.
  llvm::Value* LaneOf(llvm::Value* value, int lane);

  const LoweredKernel& lowered_;
  const Target& target_;
  llvm::Function* function_;
  llvm::IRBuilder<> b_;
  Arithmetic math_;
  // A subclass fills these from the function's arguments.
  std::map<loop::Buffer, llvm::Value*> buffers_;
  std::vector<llvm::Value*> scalars_;

 private:
  llvm::BasicBlock* NewBlock();
  llvm::Type* IndexType() const { return math_.TypeOf(loop::kIndexType); }
  llvm::Value* EmitNew(const loop::Expr& e);
  llvm::Value* Linear(const loop::Expr& e);
  llvm::Value* CheckedIndex(const loop::Expr& check);

  // The slot of each variable, by identity.
  std::unordered_map<int64_t, llvm::Value*> variables_;
  // The parts of the current statement that have been emitted. Holding each keeps its address.
  std::unordered_map<const loop::ExprNode*, std::pair<loop::Expr, llvm::Value*>> values_;
};

}  // namespace ferry
