#include "compiler/codegen/llvm/arithmetic.h"

#include <utility>

#include "common/status.h"
#include "llvm/Analysis/VectorUtils.h"

namespace ferry {
namespace {

using llvm::Value;
using loop::Opcode;
namespace intrinsic = llvm::Intrinsic;

Value* Like(Value* value, int64_t number) {
  return llvm::ConstantInt::get(value->getType(), number, /*IsSigned=*/true);
}

bool IsNumber(Value* value) {
  const auto* constant = llvm::dyn_cast<llvm::Constant>(value);
  return constant != nullptr && !constant->isNaN();
}

}  // namespace

llvm::Type* Arithmetic::TypeOf(loop::Type type) const {
  llvm::Type* scalar = b_.getIntNTy(type.dtype == DType::kBool ? 1 : 8 * ByteWidth(type.dtype));
  if (type.dtype == DType::kFloat32) scalar = b_.getFloatTy();
  if (type.dtype == DType::kFloat64) scalar = b_.getDoubleTy();
  if (type.is_index) scalar = b_.getIntNTy(index_bits_);
  return type.lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, type.lanes);
}

Value* Arithmetic::Constant(const loop::Expr& constant) const {
  llvm::Type* type = TypeOf(constant.type());
  if (constant.dtype() == DType::kFloat16) return b_.getInt16(DoubleToHalf(constant->real));
  if (IsFloat(constant.dtype())) return llvm::ConstantFP::get(type, constant->real);
  return llvm::ConstantInt::get(type, constant->integer, IsSigned(constant.dtype()));
}

Value* Arithmetic::Spread(Value* value, int lanes) const {
  return lanes == 1 || value->getType()->isVectorTy() ? value : b_.CreateVectorSplat(lanes, value);
}

Value* Arithmetic::Apply(Opcode opcode, loop::Type type, const std::vector<Value*>& x) const {
  if (type.dtype == DType::kFloat16) Bug("arithmetic on float16");
  return IsFloat(type.dtype) ? ApplyFloat(opcode, x) : ApplyInteger(opcode, type, x);
}

Value* Arithmetic::ApplyFloat(Opcode opcode, const std::vector<Value*>& x) const {
  switch (opcode) {
    case Opcode::kAdd: return b_.CreateFAdd(x[0], x[1]);
    case Opcode::kSub: return b_.CreateFSub(x[0], x[1]);
    case Opcode::kMul: return b_.CreateFMul(x[0], x[1]);
    case Opcode::kDiv: return b_.CreateFDiv(x[0], x[1]);
    case Opcode::kMin: return FloatExtreme(/*minimum=*/true, x[0], x[1]);
    case Opcode::kMax: return FloatExtreme(/*minimum=*/false, x[0], x[1]);
    case Opcode::kMulAdd: return b_.CreateIntrinsic(x[0]->getType(), intrinsic::fmuladd, x);
    case Opcode::kNegate: return b_.CreateFNeg(x[0]);
    case Opcode::kAbs: return b_.CreateUnaryIntrinsic(intrinsic::fabs, x[0]);
    case Opcode::kFloor: return b_.CreateUnaryIntrinsic(intrinsic::floor, x[0]);
    case Opcode::kCeil: return b_.CreateUnaryIntrinsic(intrinsic::ceil, x[0]);
    case Opcode::kRound: return b_.CreateUnaryIntrinsic(intrinsic::roundeven, x[0]);
    case Opcode::kSqrt: return b_.CreateUnaryIntrinsic(intrinsic::sqrt, x[0]);
    case Opcode::kEqual: return b_.CreateFCmpOEQ(x[0], x[1]);
    case Opcode::kLess: return b_.CreateFCmpOLT(x[0], x[1]);
    case Opcode::kLessEqual: return b_.CreateFCmpOLE(x[0], x[1]);
    default: Bug("opcode %d does not apply to floats", static_cast<int>(opcode));
  }
}

Value* Arithmetic::ApplyInteger(Opcode opcode, loop::Type type,
                                const std::vector<Value*>& x) const {
  const bool is_signed = IsSigned(type.dtype);
  switch (opcode) {
    case Opcode::kAdd: return b_.CreateAdd(x[0], x[1]);
    case Opcode::kSub: return b_.CreateSub(x[0], x[1]);
    case Opcode::kMul: return b_.CreateMul(x[0], x[1]);
    case Opcode::kDiv: return DivideInteger(x[0], x[1], is_signed);
    case Opcode::kMin:
      return b_.CreateBinaryIntrinsic(is_signed ? intrinsic::smin : intrinsic::umin, x[0], x[1]);
    case Opcode::kMax:
      return b_.CreateBinaryIntrinsic(is_signed ? intrinsic::smax : intrinsic::umax, x[0], x[1]);
    case Opcode::kAnd: return b_.CreateAnd(x[0], x[1]);
    case Opcode::kOr: return b_.CreateOr(x[0], x[1]);
    case Opcode::kXor: return b_.CreateXor(x[0], x[1]);
    case Opcode::kShiftLeft:
    case Opcode::kShiftRight: return Shift(opcode, x[0], x[1], is_signed);
    case Opcode::kMulAdd: return b_.CreateAdd(b_.CreateMul(x[0], x[1]), x[2]);
    case Opcode::kNot: return b_.CreateNot(x[0]);
    case Opcode::kNegate: return b_.CreateNeg(x[0]);
    case Opcode::kAbs:
      return is_signed ? b_.CreateBinaryIntrinsic(intrinsic::abs, x[0], b_.getFalse()) : x[0];
    case Opcode::kEqual: return b_.CreateICmpEQ(x[0], x[1]);
    case Opcode::kLess:
      return is_signed ? b_.CreateICmpSLT(x[0], x[1]) : b_.CreateICmpULT(x[0], x[1]);
    case Opcode::kLessEqual:
      return is_signed ? b_.CreateICmpSLE(x[0], x[1]) : b_.CreateICmpULE(x[0], x[1]);
    default: Bug("opcode %d does not apply to integers", static_cast<int>(opcode));
  }
}

// A comparison and a select make one instruction that passes on a NaN in `a`, which is all that is
// needed when `b` is a constant.
Value* Arithmetic::FloatExtreme(bool minimum, Value* a, Value* b) const {
  if (IsNumber(a)) std::swap(a, b);
  Value* extreme = b_.CreateSelect(minimum ? b_.CreateFCmpOLT(b, a) : b_.CreateFCmpOLT(a, b), b, a);
  return IsNumber(b) ? extreme : b_.CreateSelect(b_.CreateFCmpUNO(b, b), b, extreme);
}

// The machine's division traps on 0, and on the lowest value over -1.
Value* Arithmetic::DivideInteger(Value* a, Value* b, bool is_signed) const {
  Value* traps = b_.CreateICmpEQ(b, Like(b, 0));
  if (is_signed) traps = b_.CreateOr(traps, b_.CreateICmpEQ(b, Like(b, -1)));
  Value* divisor = b_.CreateSelect(traps, Like(b, 1), b);
  return b_.CreateSelect(traps, b_.CreateMul(a, b),
                         is_signed ? b_.CreateSDiv(a, divisor) : b_.CreateUDiv(a, divisor));
}

Value* Arithmetic::Shift(Opcode opcode, Value* a, Value* b, bool is_signed) const {
  Value* most = Like(b, b->getType()->getScalarSizeInBits() - 1);
  Value* count = b_.CreateBinaryIntrinsic(intrinsic::umin, b, most);
  if (opcode == Opcode::kShiftRight && is_signed) return b_.CreateAShr(a, count);
  Value* shifted = opcode == Opcode::kShiftLeft ? b_.CreateShl(a, count) : b_.CreateLShr(a, count);
  return b_.CreateSelect(b_.CreateICmpULE(b, most), shifted, Like(a, 0));
}

// On ARM, LLVM converts a 64-bit integer to float32 by way of float64, which would round twice.
// This gives a number that float64 holds, and that rounds to the same float32.
Value* Arithmetic::RoundToOdd(Value* x, bool is_signed) const {
  constexpr int64_t kDropped = (1 << 11) - 1;
  Value* sticky = b_.CreateAdd(b_.CreateAnd(x, Like(x, kDropped)), Like(x, kDropped));
  Value* odd = b_.CreateAnd(b_.CreateOr(x, sticky), Like(x, ~kDropped));
  Value* size = is_signed ? b_.CreateXor(x, b_.CreateAShr(x, 63)) : x;
  return b_.CreateSelect(b_.CreateICmpULT(size, Like(x, int64_t{1} << 53)), x, odd);
}

Value* Arithmetic::Cast(Value* value, loop::Type from, loop::Type to) const {
  llvm::Type* type = TypeOf(to);
  llvm::Type* half = type->getWithNewType(b_.getHalfTy());
  Value* zero = llvm::Constant::getNullValue(value->getType());
  if (from.dtype == DType::kFloat16) return b_.CreateFPExt(b_.CreateBitCast(value, half), type);
  if (to.dtype == DType::kFloat16) return b_.CreateBitCast(b_.CreateFPTrunc(value, half), type);
  if (!IsFloat(from.dtype)) {
    if (to.dtype == DType::kBool) return b_.CreateICmpNE(value, zero);
    if (!IsFloat(to.dtype)) return b_.CreateIntCast(value, type, IsSigned(from.dtype));
    if (to.dtype == DType::kFloat32 && value->getType()->getScalarSizeInBits() == 64) {
      value = RoundToOdd(value, IsSigned(from.dtype));
    }
    return IsSigned(from.dtype) ? b_.CreateSIToFP(value, type) : b_.CreateUIToFP(value, type);
  }
  if (to.dtype == DType::kBool) return b_.CreateFCmpUNE(value, zero);
  if (IsFloat(to.dtype)) return b_.CreateFPCast(value, type);
  return b_.CreateIntrinsic(
      type, IsSigned(to.dtype) ? intrinsic::fptosi_sat : intrinsic::fptoui_sat, {value});
}

Value* Arithmetic::ReduceLanes(Opcode combine, Value* vector, loop::Type type) const {
  if (type.dtype == DType::kBool) {
    const bool any = combine == Opcode::kOr || combine == Opcode::kMax;
    return any ? b_.CreateOrReduce(vector) : b_.CreateAndReduce(vector);
  }
  for (int lanes = type.lanes / 2; lanes > 0; lanes /= 2) {
    vector = Apply(combine, type,
                   {b_.CreateShuffleVector(vector, llvm::createSequentialMask(0, lanes, 0)),
                    b_.CreateShuffleVector(vector, llvm::createSequentialMask(lanes, lanes, 0))});
  }
  return b_.CreateExtractElement(vector, uint64_t{0});
}

Value* Arithmetic::DivideIndex(Value* index, Value* divisor, bool may_be_negative) const {
  // A symbolic divisor is 0 only where the result is not used.
  divisor = b_.CreateBinaryIntrinsic(intrinsic::smax, divisor, Like(divisor, 1));
  if (!may_be_negative) return b_.CreateUDiv(index, divisor);
  // Below 0, the quotient is ~(~index / divisor).
  Value* sign = b_.CreateAShr(index, index->getType()->getScalarSizeInBits() - 1);
  return b_.CreateXor(b_.CreateUDiv(b_.CreateXor(index, sign), divisor), sign);
}

}  // namespace ferry
