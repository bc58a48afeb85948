#include "device_agents/vulkan/spirv.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <unordered_map>
#include <vector>

namespace ferry::vulkan {
namespace {

// The numbers and the orders of operands are those of the SPIR-V specification.
constexpr uint32_t kMagic = 0x07230203;
constexpr uint32_t kVersion1Point3 = 0x00010300;
constexpr size_t kHeaderWords = 5;
constexpr uint32_t kShaderCapability = 1;
constexpr uint32_t kFloat64Capability = 10;
constexpr uint32_t kPackedBytesCapability = 6018;
constexpr uint32_t kDotProductCapability = 6019;
constexpr uint32_t kLocalSizeMode = 17;
constexpr uint32_t kWorkgroupStorage = 4;
constexpr uint32_t kBindingDecoration = 33;

enum Opcode : uint8_t {
  kOpExecutionMode = 16,
  kOpCapability = 17,
  kOpTypeBool = 20,
  kOpTypeInt = 21,
  kOpTypeFloat = 22,
  kOpTypeVector = 23,
  kOpTypeArray = 28,
  kOpTypeStruct = 30,
  kOpTypePointer = 32,
  kOpConstant = 43,
  kOpVariable = 59,
  kOpDecorate = 71,
};

// Counts stop at a value that is past every limit, so that they cannot overflow.
int64_t Capped(int64_t count) { return std::min<int64_t>(count, INT32_MAX); }
int64_t Times(int64_t a, int64_t b) { return Capped(Capped(a) * Capped(b)); }

class Reader {
 public:
  void Read(std::span<const uint32_t> instruction) {
    const auto word = [&](size_t i) { return i < instruction.size() ? instruction[i] : 0; };
    switch (word(0) & 0xffff) {
      case kOpCapability:
        if (word(1) == kFloat64Capability) {
          needs_.float64 = true;
        } else if (word(1) == kPackedBytesCapability || word(1) == kDotProductCapability) {
          needs_.int8_dot = true;
        } else if (word(1) != kShaderCapability) {
          needs_.other_capability = word(1);
        }
        break;
      case kOpExecutionMode:
        if (word(2) == kLocalSizeMode) {
          needs_.workgroup_size = Times(Times(word(3), word(4)), word(5));
        }
        break;
      case kOpDecorate:
        if (word(2) == kBindingDecoration) {
          needs_.bindings = std::max(needs_.bindings, int64_t{word(3)} + 1);
        }
        break;
      case kOpTypeBool: numbers_[word(1)] = 4; break;
      case kOpTypeInt:
      case kOpTypeFloat: numbers_[word(1)] = word(2) / 8; break;
      case kOpTypeVector: numbers_[word(1)] = Times(numbers_[word(2)], word(3)); break;
      case kOpTypeArray: numbers_[word(1)] = Times(numbers_[word(2)], numbers_[word(3)]); break;
      case kOpTypeStruct:
        for (size_t i = 2; i < instruction.size(); ++i) {
          numbers_[word(1)] += Capped(numbers_[word(i)]);
        }
        break;
      case kOpTypePointer: numbers_[word(1)] = numbers_[word(3)]; break;
      case kOpConstant: numbers_[word(2)] = word(3); break;
      case kOpVariable:
        if (word(3) == kWorkgroupStorage) needs_.shared_bytes += Capped(numbers_[word(1)]);
        break;
      default: break;
    }
  }

  const ShaderNeeds& needs() const { return needs_; }

 private:
  ShaderNeeds needs_;
  // By id: a constant's value, or the bytes of a type or of what a pointer type points to.
  std::unordered_map<uint32_t, int64_t> numbers_;
};

}  // namespace

std::optional<ShaderNeeds> ReadShaderNeeds(std::string_view code) {
  std::vector<uint32_t> words(code.size() / sizeof(uint32_t));
  if (code.size() % sizeof(uint32_t) != 0 || words.size() < kHeaderWords) return std::nullopt;
  std::memcpy(words.data(), code.data(), code.size());
  if (words[0] != kMagic || words[1] > kVersion1Point3) return std::nullopt;
  Reader reader;
  for (auto rest = std::span(words).subspan(kHeaderWords); !rest.empty();) {
    const size_t length = rest[0] >> 16;
    if (length == 0 || length > rest.size()) return std::nullopt;
    reader.Read(rest.first(length));
    rest = rest.subspan(length);
  }
  if (reader.needs().workgroup_size == 0) return std::nullopt;
  return reader.needs();
}

}  // namespace ferry::vulkan
