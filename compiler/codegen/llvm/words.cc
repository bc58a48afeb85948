#include "compiler/codegen/llvm/words.h"

#include <array>
#include <bit>

#include "common/status.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsAArch64.h"
#include "llvm/IR/IntrinsicsARM.h"
#include "llvm/IR/IntrinsicsX86.h"

namespace ferry {
namespace {

using llvm::Value;
using loop::Opcode;
namespace intrinsic = llvm::Intrinsic;

// For 128, 256 and 512 bits.
using ByWidth = std::array<intrinsic::ID, 3>;
constexpr ByWidth kVpdpbusd = {intrinsic::x86_avx512_vpdpbusd_128,
                               intrinsic::x86_avx512_vpdpbusd_256,
                               intrinsic::x86_avx512_vpdpbusd_512};
constexpr ByWidth kPmaddwd = {intrinsic::x86_sse2_pmadd_wd, intrinsic::x86_avx2_pmadd_wd,
                              intrinsic::x86_avx512_pmaddw_d_512};
constexpr ByWidth kPmaddubsw = {intrinsic::x86_ssse3_pmadd_ub_sw_128,
                                intrinsic::x86_avx2_pmadd_ub_sw,
                                intrinsic::x86_avx512_pmaddubs_w_512};

class Words {
 public:
  Words(llvm::IRBuilder<>& builder, llvm::Type* type) : b_(builder), type_(type) {}

  Value* As(Value* words, unsigned bits) const { return b_.CreateBitCast(words, TypeOf(bits)); }

  Value* X86(const ByWidth& ids, unsigned result_bits, const std::vector<Value*>& x) const {
    return b_.CreateIntrinsic(TypeOf(result_bits), ids.at(std::bit_width(Bits()) - 8), x);
  }

  Value* Arm(intrinsic::ID id, const std::vector<Value*>& x) const {
    return b_.CreateIntrinsic(type_, id, {x[2], As(x[0], 8), As(x[1], 8)});
  }

  // The bytes are counted, by a table of nibbles on x86, and widened once for all the operands.
  Value* PopcountByBytes(const std::vector<Value*>& x, bool is_x86) const {
    Value* bytes = llvm::Constant::getNullValue(TypeOf(8));
    for (Value* words : x)
      bytes = b_.CreateAdd(b_.CreateUnaryIntrinsic(intrinsic::ctpop, As(words, 8)), bytes);
    if (!is_x86) {
      const auto pairs = [&](Value* v, unsigned bits) {
        return b_.CreateIntrinsic(TypeOf(bits), intrinsic::aarch64_neon_uaddlp, {v});
      };
      return pairs(pairs(bytes, 16), 32);
    }
    Value* pairs = X86(kPmaddubsw, 16, {bytes, llvm::ConstantInt::get(TypeOf(8), 1)});
    return X86(kPmaddwd, 32, {pairs, llvm::ConstantInt::get(TypeOf(16), 1)});
  }

  Value* Dp4a(const std::vector<Value*>& x) const {
    if (!type_->isVectorTy()) {
      // LLVM 19 has no intrinsic for it.
      auto* type = llvm::FunctionType::get(type_, {type_, type_, type_}, /*isVarArg=*/false);
      return b_.CreateCall(llvm::InlineAsm::get(type, "dp4a.s32.s32 $0, $1, $2, $3;", "=r,r,r,r",
                                                /*hasSideEffects=*/false),
                           x);
    }
    Value* result = x[2];
    for (unsigned lane = 0; lane < Bits() / 32; ++lane) {
      const auto at = [&](int i) { return b_.CreateExtractElement(x[i], lane); };
      Value* sum = Words(b_, b_.getInt32Ty()).Dp4a({at(0), at(1), at(2)});
      result = b_.CreateInsertElement(result, sum, lane);
    }
    return result;
  }

 private:
  unsigned Bits() const { return type_->getPrimitiveSizeInBits().getFixedValue(); }
  llvm::Type* TypeOf(unsigned bits) const {
    return llvm::FixedVectorType::get(b_.getIntNTy(bits), Bits() / bits);
  }

  llvm::IRBuilder<>& b_;
  llvm::Type* type_;
};

// The int16 vector, or the one int16, that `wide` is widened from; or null.
Value* HalvesOf(Value* wide) {
  Value* one = llvm::getSplatValue(wide);
  auto* widening = llvm::dyn_cast<llvm::SExtInst>(one != nullptr ? one : wide);
  return widening != nullptr && widening->getSrcTy()->isIntOrIntVectorTy(16)
             ? widening->getOperand(0)
             : nullptr;
}

}  // namespace

void UseLongMultiplies(llvm::Function& function) {
  llvm::IRBuilder<> b(function.getContext());
  llvm::Type* type = llvm::FixedVectorType::get(b.getInt32Ty(), 4);
  for (llvm::Instruction& each : llvm::make_early_inc_range(llvm::instructions(function))) {
    if (each.getOpcode() != llvm::Instruction::Mul || each.getType() != type) continue;
    std::array halves = {HalvesOf(each.getOperand(0)), HalvesOf(each.getOperand(1))};
    if (halves[0] == nullptr || halves[1] == nullptr) continue;
    b.SetInsertPoint(&each);
    for (Value*& half : halves) {
      if (!half->getType()->isVectorTy()) half = b.CreateVectorSplat(4, half);
    }
    each.replaceAllUsesWith(b.CreateIntrinsic(type, intrinsic::arm_neon_vmulls, halves));
    each.eraseFromParent();
  }
}

Value* EmitWordOperation(llvm::IRBuilder<>& b, const Target& target, Opcode opcode,
                         const std::vector<Value*>& x) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(x[0]->getType());
  if (vector != nullptr && vector->getNumElements() > 8 && !target.Has("avx512f")) {
    // LLVM splits its own operations over narrower registers, but not these.
    const unsigned count = vector->getNumElements() / 2;
    std::vector<Value*> halves;
    for (const unsigned first : {0U, count}) {
      std::vector<Value*> parts = x;
      for (Value*& part : parts)
        part = b.CreateShuffleVector(part, llvm::createSequentialMask(first, count, 0));
      halves.push_back(EmitWordOperation(b, target, opcode, parts));
    }
    return llvm::concatenateVectors(b, halves);
  }
  const Words words(b, x[0]->getType());
  switch (opcode) {
    case Opcode::kDotUnsigned: return words.X86(kVpdpbusd, 32, {x[2], x[0], x[1]});
    case Opcode::kDotPairs:
      return b.CreateAdd(x[2], words.X86(kPmaddwd, 32, {words.As(x[0], 16), words.As(x[1], 16)}));
    case Opcode::kDotSigned:
      // Only sdot's second operand can be one lane of a register.
      return target.gpu ? words.Dp4a(x)
                        : words.Arm(intrinsic::aarch64_neon_sdot, {x[1], x[0], x[2]});
    case Opcode::kDotMatrix: return words.Arm(intrinsic::aarch64_neon_smmla, x);
    case Opcode::kPopcount: {
      const bool by_table = target.Has("ssse3") && !target.Has("avx512vpopcntdq");
      if (by_table || target.architecture == "aarch64") return words.PopcountByBytes(x, by_table);
      Value* total = llvm::Constant::getNullValue(x[0]->getType());
      for (Value* word : x)
        total = b.CreateAdd(b.CreateUnaryIntrinsic(intrinsic::ctpop, word), total);
      return total;
    }
    default: Bug("opcode %d is not one of words", static_cast<int>(opcode));
  }
}

}  // namespace ferry
