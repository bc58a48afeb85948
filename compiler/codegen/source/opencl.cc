#include "compiler/codegen/source/opencl.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "compiler/codegen/source/opencl_arithmetic.h"
#include "compiler/codegen/source/printer.h"

namespace ferry {
namespace source {
namespace {

using absl::StrFormat;

// The type of a run of `length` elements in memory.
std::string RunType(DType dtype, int length) {
  const std::string element = OpenClType(dtype == DType::kBool ? DType::kUInt8 : dtype);
  return length == 1 ? element : element + std::to_string(length);
}

class OpenClMemory : public Memory {
 public:
  OpenClMemory(const LoweredKernel& lowered, Writer& out) : out_(out) {
    for (int i = 0; const loop::Buffer& buffer : lowered.kernel.buffers) {
      AddBuffer(buffer, StrFormat("buffer%d", i++), lowered.written.contains(buffer));
    }
    if (!lowered.errors.empty()) AddBuffer(error_, "error", /*written=*/true);
    parameters_.emplace_back("int first_task");
    for (int i = 0; i < std::ssize(lowered.scalars); ++i) {
      parameters_.push_back("int " + ScalarName(i));
    }
  }

  std::string Task() const override { return "first_task + (int)get_group_id(0)"; }
  std::string Thread() const override { return "(int)get_local_id(0)"; }
  std::string Scalar(int i) const override { return ScalarName(i); }

  void Allocate(const loop::Allocate& allocate, int /*widest_run*/) override {
    const loop::Buffer& buffer = allocate.buffer;
    const Array& array =
        arrays_[buffer] = {out_.NewName(buffer->name), allocate.shared ? "local" : "private"};
    const int run = LongestRun(buffer);
    arrays_text_ +=
        StrFormat("  %s %s %s[%d] __attribute__((aligned(%d)));\n", array.space,
                  RunType(buffer->dtype, 1), array.name,
                  std::max<int64_t>(1, CeilDiv(allocate.elements, run).offset()) * run, kRunBytes);
  }

  void Barrier() override { out_.Line("barrier(CLK_LOCAL_MEM_FENCE);"); }

  int LongestRun(const loop::Buffer& buffer) const override {
    return kRunBytes / ByteWidth(buffer->dtype);
  }

  std::vector<std::string> Load(const loop::Buffer& buffer, const std::string& run,
                                int length) override {
    const std::string read = out_.Let(RunType(buffer->dtype, length), Entry(buffer, run, length));
    std::vector<std::string> values(length);
    for (int i = 0; i < length; ++i) {
      values[i] = length == 1 ? read : StrFormat("%s.s%x", read, i);
      if (buffer->dtype == DType::kBool) values[i] += " != 0";
    }
    return values;
  }

  void Store(const loop::Buffer& buffer, const std::string& run,
             const std::vector<std::string>& values) override {
    const int length = static_cast<int>(values.size());
    const std::string value =
        length == 1 ? values[0] : Call("(" + RunType(buffer->dtype, length) + ")", values);
    out_.Line(StrFormat("%s = %s;", Entry(buffer, run, length), value));
  }

  void ReportError(int code) override { Store(error_, "0", {std::to_string(code)}); }

  const std::vector<std::string>& parameters() const { return parameters_; }
  // What must stand before the body, once that is printed: OpenCL has no local arrays in blocks.
  const std::string& arrays_text() const { return arrays_text_; }

 private:
  struct Array {
    std::string name;
    std::string space;  // With any qualifier.
  };

  static std::string ScalarName(int i) { return StrFormat("scalar%d", i); }

  void AddBuffer(const loop::Buffer& buffer, const std::string& name, bool written) {
    const Array& array = arrays_[buffer] = {name, written ? "global" : "global const"};
    parameters_.push_back(
        StrFormat("%s uchar* restrict %s_base, uint %s_offset", array.space, name, name));
    const std::string type = StrFormat("%s %s*", array.space, RunType(buffer->dtype, 1));
    arrays_text_ +=
        StrFormat("  %s %s = (%s)(%s_base + %s_offset);\n", type, name, type, name, name);
  }

  // Unlike vloadn(), a pointer to vectors tells the compiler that they are aligned.
  std::string Entry(const loop::Buffer& buffer, const std::string& run, int length) const {
    const Array& array = arrays_.at(buffer);
    if (length == 1) return StrFormat("%s[%s]", array.name, run);
    return StrFormat("((%s %s*)%s)[%s]", array.space, RunType(buffer->dtype, length), array.name,
                     run);
  }

  Writer& out_;
  const loop::Buffer error_ = loop::NewBuffer("error", DType::kUInt32);
  std::map<loop::Buffer, Array> arrays_;
  std::vector<std::string> parameters_;
  std::string arrays_text_;
};

std::string PrintFunction(const LoweredKernel& lowered) {
  Writer body;
  OpenClArithmetic math(body);
  OpenClMemory memory(lowered, body);
  PrintBody(lowered, math, memory, body);
  return StrFormat(
      "\nkernel __attribute__((reqd_work_group_size(%d, 1, 1)))\nvoid %s(\n    %s) {\n%s%s}\n",
      lowered.threads, lowered.kernel.name, absl::StrJoin(memory.parameters(), ",\n    "),
      memory.arrays_text(), body.text());
}

}  // namespace
}  // namespace source

std::string PrintOpenCl(std::span<const LoweredKernel> kernels) {
  std::string text =
      source::OpenClPrelude(std::ranges::any_of(kernels, &LoweredKernel::uses_float64));
  for (const LoweredKernel& kernel : kernels) text += source::PrintFunction(kernel);
  return text;
}

}  // namespace ferry
