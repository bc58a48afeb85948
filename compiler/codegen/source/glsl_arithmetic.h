// Arithmetic in GLSL, with only the integers that every Vulkan device has.
//
// An index is an int. A narrower integer is an int or uint that stays within its type's range, a
// 64-bit integer is a uvec2 with the low word first, and a float16 is its bits in a uint.

#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/source/dialect.h"

namespace ferry::source {

// The GLSL type that holds a value.
std::string GlslType(DType dtype);

// The expressions may call the functions of glsl_library.h.
class GlslArithmetic : public Arithmetic {
 public:
  using Arithmetic::Arithmetic;

  std::string TypeName(loop::Type type) const override;
  std::string Constant(const loop::Expr& constant) const override;
  std::string Apply(loop::Opcode opcode, loop::Type type,
                    const std::vector<std::string>& x) override;
  std::string Select(loop::Type type, const std::string& condition, const std::string& if_true,
                     const std::string& if_false) override;
  std::string Cast(const std::string& value, loop::Type from, loop::Type to) override;
  std::string Bitcast(const std::string& value, DType from, DType to) override;

 private:
  std::string ApplyBool(loop::Opcode opcode, const std::vector<std::string>& x);
  std::string ApplyFloat(loop::Opcode opcode, DType dtype, const std::vector<std::string>& x);
  std::string RoundDouble(const std::string& value);
  std::string FloatToInteger(const std::string& value, DType from, DType to);
};

}  // namespace ferry::source
