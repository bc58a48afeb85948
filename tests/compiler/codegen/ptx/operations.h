// What PTX's instructions compute, for those that only read and write registers.

#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ferry::ptx {

[[noreturn]] inline void Reject(const std::string& why) { throw std::runtime_error(why); }

struct Type {
  char kind = 'b';  // Bits, unsigned, signed or float: 'b', 'u', 's' or 'f'. A predicate is a b1.
  int bits = 0;

  // The low `bits` of a register, extended to 64.
  uint64_t Extend(uint64_t x) const {
    const int spare = 64 - bits;
    return kind == 's' ? static_cast<int64_t>(x << spare) >> spare : (x << spare) >> spare;
  }
};

// "u32", "pred".
Type TypeNamed(const std::string& name);

// The words after an opcode, to be taken in their order.
class Modifiers {
 public:
  explicit Modifiers(std::vector<std::string> words) : words_(std::move(words)) {}

  bool empty() const { return next_ == words_.size(); }
  // Takes the next if it is `word`.
  bool Take(std::string_view word);
  std::string TakeAny();
  Type TakeType() { return TypeNamed(TakeAny()); }

 private:
  std::vector<std::string> words_;
  size_t next_ = 0;
};

// Takes the contents of the source registers. The result is extended to 64 bits, as its type is.
// Throws where the ISA leaves the result to the machine.
using Sources = std::array<uint64_t, 4>;
using Operation = std::function<uint64_t(const Sources&)>;

// Float arithmetic must say .rn, since without it ptxas is free to contract.
Operation Decode(const std::string& opcode, Modifiers& modifiers, int sources);

}  // namespace ferry::ptx
