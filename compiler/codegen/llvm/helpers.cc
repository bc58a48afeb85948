// A module imports nothing, so it carries the routines that 32-bit ARM code calls to divide, and to
// convert between floats and 64-bit integers. ARM's run-time ABI fixes their names, and passes even
// their floats in integer registers.

#include <array>
#include <string>
#include <vector>

#include "compiler/codegen/llvm/emit_kernel.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/IntegerDivision.h"

namespace ferry {
namespace {

using llvm::Type;
using llvm::Value;

class Helpers {
 public:
  explicit Helpers(llvm::Module& module) : module_(module), b_(module.getContext()) {}

  void Emit(bool is_signed) {
    const std::string u = is_signed ? "" : "u";
    Type* int64 = b_.getInt64Ty();
    Division(u + "idiv", b_.getInt32Ty(), is_signed, /*remainder=*/false);
    Division(u + "idivmod", b_.getInt32Ty(), is_signed, /*remainder=*/true);
    Division(u + "ldivmod", int64, is_signed, /*remainder=*/true);

    b_.CreateRet(ToDouble(Begin(u + "l2d", b_.getDoubleTy(), {int64})->getArg(0), is_signed));
    // Arithmetic::Cast() passes only what a double holds.
    Value* held = Begin(u + "l2f", b_.getFloatTy(), {int64})->getArg(0);
    b_.CreateRet(b_.CreateFPTrunc(ToDouble(held, is_signed), b_.getFloatTy()));

    b_.CreateRet(ToInteger(Begin("d2" + u + "lz", int64, {b_.getDoubleTy()})->getArg(0)));
    Value* single = Begin("f2" + u + "lz", int64, {b_.getFloatTy()})->getArg(0);
    b_.CreateRet(ToInteger(b_.CreateFPExt(single, b_.getDoubleTy())));
  }

 private:
  llvm::Function* Begin(const std::string& name, Type* result, const std::vector<Type*>& operands) {
    auto* function =
        llvm::Function::Create(llvm::FunctionType::get(result, operands, false),
                               llvm::Function::ExternalLinkage, "__aeabi_" + name, module_);
    function->setCallingConv(llvm::CallingConv::ARM_AAPCS);
    function->setVisibility(llvm::Function::HiddenVisibility);
    function->setDoesNotThrow();
    b_.SetInsertPoint(llvm::BasicBlock::Create(module_.getContext(), "", function));
    return function;
  }

  // The remainder comes back in the registers after the quotient's.
  void Division(const std::string& name, Type* type, bool is_signed, bool remainder) {
    llvm::Function* function =
        Begin(name, remainder ? llvm::StructType::get(type, type) : type, {type, type});
    Value* a = function->getArg(0);
    Value* divisor = function->getArg(1);
    Value* quotient = is_signed ? b_.CreateSDiv(a, divisor) : b_.CreateUDiv(a, divisor);
    if (remainder) {
      const std::array both = {quotient, b_.CreateSub(a, b_.CreateMul(quotient, divisor))};
      b_.CreateAggregateRet(both.data(), both.size());
    } else {
      b_.CreateRet(quotient);
    }
    llvm::expandDivision(llvm::cast<llvm::BinaryOperator>(quotient));
  }

  Value* Double(double value) { return llvm::ConstantFP::get(b_.getDoubleTy(), value); }

  // Each half converts exactly, so only their sum rounds.
  Value* ToDouble(Value* x, bool is_signed) {
    Type* type = b_.getDoubleTy();
    Value* high = b_.CreateTrunc(b_.CreateLShr(x, 32), b_.getInt32Ty());
    high = is_signed ? b_.CreateSIToFP(high, type) : b_.CreateUIToFP(high, type);
    Value* low = b_.CreateUIToFP(b_.CreateTrunc(x, b_.getInt32Ty()), type);
    return b_.CreateFAdd(b_.CreateFMul(high, Double(0x1p32)), low);
  }

  // Truncates. The caller uses the result only if it is in range.
  Value* ToInteger(Value* x) {
    const auto word = [&](Value* real) {
      return b_.CreateIntrinsic(b_.getInt32Ty(), llvm::Intrinsic::fptoui_sat, {real});
    };
    Value* size = b_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
    Value* high = word(b_.CreateFMul(size, Double(0x1p-32)));
    Value* low = word(b_.CreateFSub(
        size, b_.CreateFMul(b_.CreateUIToFP(high, b_.getDoubleTy()), Double(0x1p32))));
    Value* whole = b_.CreateOr(b_.CreateShl(b_.CreateZExt(high, b_.getInt64Ty()), 32),
                               b_.CreateZExt(low, b_.getInt64Ty()));
    return b_.CreateSelect(b_.CreateFCmpOLT(x, Double(0)), b_.CreateNeg(whole), whole);
  }

  llvm::Module& module_;
  llvm::IRBuilder<> b_;
};

}  // namespace

void EmitHelpers(llvm::Module& module) {
  for (const bool is_signed : {true, false}) Helpers(module).Emit(is_signed);
}

}  // namespace ferry
