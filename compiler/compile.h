// The compiler's entry points: a model goes in, a module comes out.

#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/bytes.h"
#include "common/module.h"
#include "common/port.h"
#include "common/size.h"
#include "common/tensor.h"
#include "compiler/target/target.h"

namespace ferry {

// An ONNX model or a graph in text form; they are told apart by content.
struct ModelSource {
  Bytes contents;
  // The file that it came from, beside which its external data lies. Empty if there is none.
  std::filesystem::path path;
  // If quantising made it from the user's model, how: options for the module's build info.
  std::vector<std::string> derivation;
};

// What a model takes and gives, read without compiling it.
struct ModelInterface {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  // Every other file that compiling the model reads: its external data.
  std::vector<std::filesystem::path> external_files;
};

// How float32 is stored between kernels. Arithmetic is in float32 either way. int8 is no option of
// the compiler's, but is written in the graph.
enum class Precision : uint8_t { kFloat32, kFloat16 };

struct CompileOptions {
  // At least one.
  std::vector<Target> targets;
  Precision precision = Precision::kFloat32;
  // Symbols to fix; the others stay symbolic. A name that the model lacks is an error.
  SymbolValues dims;
  // Inputs to treat as constants, as any that `needs_value` must be. The module does not take them.
  std::map<std::string, Tensor> fixed_inputs;
  // Tensors of the model, by name, that become further outputs, after its own.
  std::vector<std::string> taps;
  // If set, receives the graph after each pass, and each kernel's loop IR and assembly.
  std::filesystem::path dump_directory;
  // Told of each stage, on the calling thread. It may throw Error to stop the compilation.
  std::function<void(const std::string& stage, int done, int total)> on_progress;
};

// Also refuses a model with unsupported operators, listing them all.
absl::StatusOr<ModelInterface> ReadInterface(const ModelSource& source);

// The same source and options give the same bytes. May be called from several threads.
absl::StatusOr<Module> Compile(const ModelSource& source, const CompileOptions& options);

}  // namespace ferry
