// A GLSL kernel's resources, as device_agents/vulkan/shader_abi.h lays them out, and its arrays.
//
// A binding is declared once for each type that it is reached as. An array holds its elements in
// the form that glsl_arithmetic.h gives them.

#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/codegen/lower.h"
#include "compiler/codegen/source/dialect.h"
#include "compiler/codegen/source/writer.h"

namespace ferry::source {

class GlslMemory : public Memory {
 public:
  GlslMemory(const LoweredKernel& lowered, Writer& out);

  std::string Task() const override;
  std::string Thread() const override;
  std::string Scalar(int i) const override;
  void Allocate(const loop::Allocate& allocate, int widest_run) override;
  void Barrier() override;
  int LongestRun(const loop::Buffer& buffer) const override;
  std::vector<std::string> Load(const loop::Buffer& buffer, const std::string& run,
                                int length) override;
  void Store(const loop::Buffer& buffer, const std::string& run,
             const std::vector<std::string>& values) override;
  void ReportError(int code) override;

  // The global declarations that the body needs, once it is printed.
  std::string Declarations() const;

 private:
  struct Binding {
    std::set<std::string> views;  // The types that it is an array of.
    bool written = false;
  };
  struct Array {
    std::string name;
    int lanes;  // Of each of its entries.
  };
  // Where a run of less than a word lies.
  struct Field {
    std::string word, shift;
  };

  size_t PlaceOf(const loop::Buffer& buffer) const;
  // Entry `index` of the buffer's binding, seen as an array of `words` words each.
  std::string Entry(const loop::Buffer& buffer, int words, const std::string& index);
  Field FieldOf(const loop::Buffer& buffer, const std::string& run, int bytes);
  // Element `i` of a run that is shorter than the array's entries.
  std::string Component(const Array& array, const std::string& run, int length, int i);

  const LoweredKernel& lowered_;
  Writer& out_;
  std::vector<Binding> bindings_;  // One for each of the kernel's buffers.
  std::map<loop::Buffer, Array> arrays_;
  std::string shared_arrays_;
};

}  // namespace ferry::source
