// What differs between the languages that kernels are printed in. Expressions are text, as in
// writer.h, and each is a scalar. A dialect writes any lines that it needs to the printer's Writer.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/codegen/source/writer.h"
#include "compiler/loop/stmt.h"

namespace ferry::source {

// An index is a 32-bit int in every dialect.
inline DType HeldAs(loop::Type type) { return type.is_index ? DType::kInt32 : type.dtype; }
inline int BitWidth(DType dtype) { return 8 * ByteWidth(dtype); }

// A float's literal without its suffix, if no compiler could take it for another number.
std::optional<std::string> FloatDigits(DType dtype, double value);

// Operations on values, by the rules of docs/arithmetic.md. The lanes of a Type are ignored.
class Arithmetic {
 public:
  explicit Arithmetic(Writer& out) : out_(out) {}
  virtual ~Arithmetic() = default;

  virtual std::string TypeName(loop::Type type) const = 0;
  // Takes a kConstant, or an index that is a plain number.
  virtual std::string Constant(const loop::Expr& constant) const = 0;

  // An opcode from kAdd to kLessEqual on operands of `type`, except for an index's kDiv.
  virtual std::string Apply(loop::Opcode opcode, loop::Type type,
                            const std::vector<std::string>& x) = 0;
  virtual std::string Select(loop::Type type, const std::string& condition,
                             const std::string& if_true, const std::string& if_false) = 0;
  virtual std::string Cast(const std::string& value, loop::Type from, loop::Type to) = 0;
  virtual std::string Bitcast(const std::string& value, DType from, DType to) = 0;

  // Rounds down. The divisor is 0 only where the result is not used.
  std::string DivideIndex(const std::string& index, const std::string& divisor,
                          bool may_be_negative);

 protected:
  // The languages' own min and max may drop a NaN.
  std::string FloatExtreme(bool minimum, DType dtype, std::string a, std::string b);

  Writer& out_;
};

// Everything that a kernel reaches outside its own variables.
class Memory {
 public:
  virtual ~Memory() = default;

  // Indices: the kernel's task and thread, and LoweredKernel::scalars[i].
  virtual std::string Task() const = 0;
  virtual std::string Thread() const = 0;
  virtual std::string Scalar(int i) const = 0;

  // `widest_run` is the most elements that any aligned access to the array has.
  virtual void Allocate(const loop::Allocate& allocate, int widest_run) = 0;
  virtual void Barrier() = 0;

  // A buffer is read and written in runs of a power of two of elements, up to LongestRun(). `run`
  // counts whole runs from the buffer's start. Run 0 may always be read.
  virtual int LongestRun(const loop::Buffer& buffer) const = 0;
  virtual std::vector<std::string> Load(const loop::Buffer& buffer, const std::string& run,
                                        int length) = 0;
  virtual void Store(const loop::Buffer& buffer, const std::string& run,
                     const std::vector<std::string>& values) = 0;

  // Fails the launch with an error's place in LoweredKernel::errors, counting from 1.
  virtual void ReportError(int code) = 0;
};

}  // namespace ferry::source
