#include "compiler/codegen/source/glsl_memory.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "compiler/codegen/source/glsl_arithmetic.h"

namespace ferry::source {
namespace {

using absl::StrFormat;

constexpr int kWordBytes = 4;
constexpr int kVectorWords = kRunBytes / kWordBytes;

// The type of `words` words that hold elements of `dtype`.
std::string WordsType(DType dtype, int words) {
  if (ByteWidth(dtype) != kWordBytes) dtype = DType::kUInt32;
  std::string scalar = GlslType(dtype);
  if (words == 1) return scalar;
  return StrFormat("%svec%d", IsFloat(dtype) ? "" : scalar.substr(0, 1), words);
}

// `count` words from `first`, of a vector that has `words`.
std::string Swizzle(const std::string& vector, int words, int first, int count) {
  return count == words ? vector : vector + "." + std::string("xyzw").substr(first, count);
}

// Element `i` of a vector of `words` words.
std::string Unpack(DType dtype, const std::string& vector, int words, int i) {
  const int bytes = ByteWidth(dtype);
  std::string bits =
      Swizzle(vector, words, i * bytes / kWordBytes, std::max(1, bytes / kWordBytes));
  if (dtype == DType::kFloat64) return "packDouble2x32(" + bits + ")";
  if (bytes >= kWordBytes) return bits;
  const std::string field =
      StrFormat("bitfieldExtract(%s, %d, %d)", IsSigned(dtype) ? "int(" + bits + ")" : bits,
                8 * (i * bytes % kWordBytes), 8 * bytes);
  return dtype == DType::kBool ? field + " != 0u" : field;
}

std::string LowBytes(int bytes) { return StrFormat("%#xu", (1 << (8 * bytes)) - 1); }

// The words that hold `values`, or pairs of words for 64-bit elements.
std::vector<std::string> Pack(DType dtype, const std::vector<std::string>& values) {
  const int bytes = ByteWidth(dtype);
  std::vector<std::string> words;
  for (int i = 0; i < std::ssize(values); ++i) {
    std::string bits = values[i];
    if (dtype == DType::kFloat64) bits = StrFormat("unpackDouble2x32(%s)", bits);
    if (dtype == DType::kBool) bits = StrFormat("uint(%s)", bits);
    if (IsSigned(dtype) && bytes < kWordBytes) {
      bits = StrFormat("uint(%s) & %s", bits, LowBytes(bytes));
    }
    if (const int shift = 8 * (i * bytes % kWordBytes); shift == 0) {
      words.push_back(bits);
    } else {
      words.back() = Infix(words.back(), "|", Infix(bits, "<<", std::to_string(shift)));
    }
  }
  return words;
}

std::string Join(const std::string& type, const std::vector<std::string>& parts) {
  return parts.size() == 1 ? parts[0] : StrFormat("%s(%s)", type, absl::StrJoin(parts, ", "));
}

std::string ViewName(size_t place, const std::string& type) {
  return StrFormat("buffer%d_%s", place, type);
}

}  // namespace

GlslMemory::GlslMemory(const LoweredKernel& lowered, Writer& out)
    : lowered_(lowered), out_(out), bindings_(lowered.kernel.buffers.size()) {}

std::string GlslMemory::Task() const { return "first_task + int(gl_WorkGroupID.x)"; }

std::string GlslMemory::Thread() const { return "int(gl_LocalInvocationID.x)"; }

std::string GlslMemory::Scalar(int i) const {
  return Swizzle(StrFormat("scalars[%d]", i / kVectorWords), kVectorWords, i % kVectorWords, 1);
}

void GlslMemory::Allocate(const loop::Allocate& allocate, int widest_run) {
  const DType dtype = allocate.buffer->dtype;
  const bool vectors =
      allocate.shared && ByteWidth(dtype) == kWordBytes && widest_run >= kVectorWords;
  const Array array{out_.NewName(allocate.buffer->name), vectors ? kVectorWords : 1};
  const std::string declaration =
      StrFormat("%s %s[%d];", vectors ? WordsType(dtype, kVectorWords) : GlslType(dtype),
                array.name, std::max<int64_t>(1, CeilDiv(allocate.elements, array.lanes).offset()));
  arrays_[allocate.buffer] = array;
  if (allocate.shared) {
    shared_arrays_ += "shared " + declaration + "\n";
  } else {
    out_.Line(declaration);
  }
}

// In a compute shader, this also orders the accesses to shared memory.
void GlslMemory::Barrier() { out_.Line("barrier();"); }

int GlslMemory::LongestRun(const loop::Buffer& buffer) const {
  if (const auto array = arrays_.find(buffer); array != arrays_.end()) return array->second.lanes;
  return kVectorWords * kWordBytes / ByteWidth(buffer->dtype);
}

std::vector<std::string> GlslMemory::Load(const loop::Buffer& buffer, const std::string& run,
                                          int length) {
  const DType dtype = buffer->dtype;
  const int bytes = length * ByteWidth(dtype);
  const int words = std::max(1, bytes / kWordBytes);
  std::vector<std::string> values(length);
  std::string source;
  if (const auto found = arrays_.find(buffer); found != arrays_.end()) {
    const Array& array = found->second;
    if (length < kVectorWords) {
      for (int i = 0; i < length; ++i) {
        values[i] = out_.Let(GlslType(dtype), Component(array, run, length, i));
      }
      return values;
    }
    source = StrFormat("%s[%s]", array.name, run);
  } else if (bytes < kWordBytes) {
    const Field field = FieldOf(buffer, run, bytes);
    source = Infix(field.word, ">>", field.shift);
  } else {
    source = Entry(buffer, words, run);
  }
  const std::string vector = out_.Let(WordsType(dtype, words), source);
  for (int i = 0; i < length; ++i) values[i] = Unpack(dtype, vector, words, i);
  return values;
}

void GlslMemory::Store(const loop::Buffer& buffer, const std::string& run,
                       const std::vector<std::string>& values) {
  const DType dtype = buffer->dtype;
  const int length = static_cast<int>(values.size());
  const int bytes = length * ByteWidth(dtype);
  const int words = std::max(1, bytes / kWordBytes);
  const std::string packed = Join(WordsType(dtype, words), Pack(dtype, values));
  if (const auto found = arrays_.find(buffer); found != arrays_.end()) {
    const Array& array = found->second;
    if (length == kVectorWords) {
      out_.Line(StrFormat("%s[%s] = %s;", array.name, run, packed));
      return;
    }
    for (int i = 0; i < length; ++i) {
      out_.Line(StrFormat("%s = %s;", Component(array, run, length, i), values[i]));
    }
    return;
  }
  bindings_[PlaceOf(buffer)].written = true;
  if (bytes >= kWordBytes) {
    out_.Line(StrFormat("%s = %s;", Entry(buffer, words, run), packed));
    return;
  }
  // Other threads may be storing the rest of the word.
  const auto [word, shift] = FieldOf(buffer, run, bytes);
  out_.Line(StrFormat("atomicAnd(%s, ~(%s));", word, Infix(LowBytes(bytes), "<<", shift)));
  out_.Line(StrFormat("atomicOr(%s, %s);", word, Infix(packed, "<<", shift)));
}

void GlslMemory::ReportError(int code) { out_.Line(StrFormat("error = %du;", code)); }

std::string GlslMemory::Declarations() const {
  std::string text = "layout(push_constant) uniform Constants { int first_task; };\n";
  if (!lowered_.scalars.empty()) {
    text += StrFormat("layout(binding = 0) uniform Scalars { ivec4 scalars[%d]; };\n",
                      CeilDiv(std::ssize(lowered_.scalars), kVectorWords).offset());
  }
  for (size_t i = 0; i < bindings_.size(); ++i) {
    for (const std::string& type : bindings_[i].views) {
      text += StrFormat("layout(binding = %d) %sbuffer Buffer%d_%s { %s %s[]; };\n", 1 + i,
                        bindings_[i].written ? "" : "readonly ", i, type, type, ViewName(i, type));
    }
  }
  if (!lowered_.errors.empty()) {
    text += StrFormat("layout(binding = %d) buffer Error { uint error; };\n", 1 + bindings_.size());
  }
  return text + shared_arrays_;
}

size_t GlslMemory::PlaceOf(const loop::Buffer& buffer) const {
  const std::vector<loop::Buffer>& buffers = lowered_.kernel.buffers;
  const auto found = std::ranges::find(buffers, buffer);
  if (found == buffers.end()) Bug("the kernel has no buffer %s", buffer->name);
  return found - buffers.begin();
}

std::string GlslMemory::Entry(const loop::Buffer& buffer, int words, const std::string& index) {
  const size_t place = PlaceOf(buffer);
  const std::string type = WordsType(buffer->dtype, words);
  bindings_[place].views.insert(type);
  return StrFormat("%s[%s]", ViewName(place, type), index);
}

GlslMemory::Field GlslMemory::FieldOf(const loop::Buffer& buffer, const std::string& run,
                                      int bytes) {
  const std::string i = Operand(out_.Let("int", run));
  const unsigned runs_in_word = kWordBytes / bytes;
  return {Entry(buffer, 1, StrFormat("%s >> %d", i, std::countr_zero(runs_in_word))),
          out_.Let("int", StrFormat("(%s & %d) * %d", i, runs_in_word - 1, 8 * bytes))};
}

std::string GlslMemory::Component(const Array& array, const std::string& run, int length, int i) {
  if (array.lanes == 1) return StrFormat("%s[%s]", array.name, run);
  const std::string element =
      out_.Let("int", length == 1 ? run : StrFormat("%s * %d + %d", Operand(run), length, i));
  return StrFormat("%s[%s >> 2][%s & 3]", array.name, element, element);
}

}  // namespace ferry::source
