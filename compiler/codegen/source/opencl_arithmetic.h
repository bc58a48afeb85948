// Arithmetic in OpenCL C.
//
// An index is an int, and a float16 is its bits in a ushort. An expression has exactly the type
// that holds its value, as built-in functions are overloaded, except that a bool's may be an int.

#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/source/dialect.h"

namespace ferry::source {

// The OpenCL type that holds a value.
std::string OpenClType(DType dtype);

// The pragmas and functions that the expressions rely on.
std::string OpenClPrelude(bool with_float64);

class OpenClArithmetic : public Arithmetic {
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
  std::string ApplyFloat(loop::Opcode opcode, DType dtype, const std::vector<std::string>& x);
  std::string ApplyInteger(loop::Opcode opcode, DType dtype, const std::vector<std::string>& x);
  std::string Divide(DType dtype, std::string a, std::string b);
  std::string Shift(loop::Opcode opcode, DType dtype, const std::string& a, const std::string& b);
};

}  // namespace ferry::source
