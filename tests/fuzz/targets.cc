#include "tests/fuzz/targets.h"

#include <map>

#include "common/arrays/npz.h"
#include "common/arrays/tensor_file.h"
#include "common/module_file.h"
#include "common/status.h"
#include "compiler/graph/text.h"
#include "compiler/graph/verifier.h"
#include "compiler/onnx/importer.h"
#include "device_agents/runtime/plan.h"
#include "server/http/infer_body.h"

namespace ferry::fuzz {
namespace {

void RequireSound(const Graph& graph) {
  const absl::Status status = Catch([&] { Verify(graph); });
  if (!status.ok()) Bug("a reader made a bad graph: %s", status.message());
}

void ReadOnnx(const Bytes& input) {
  ReadOnnxInterface({input});
  RequireSound(ImportOnnx({input}, {}, {}));
}

void ReadText(const Bytes& input) {
  const Graph graph = ParseGraph(input.view());
  RequireSound(graph);
  const std::string text = ToString(graph);
  const absl::StatusOr<std::string> again = Catch([&] { return ToString(ParseGraph(text)); });
  if (!again.ok() || *again != text) Bug("this does not parse to itself: %s", text);
}

// As far as a run goes before it takes memory, with every symbol at 3.
void Plan(const Program& program) {
  SymbolValues sizes;
  for (const std::string& symbol : program.signature.symbols()) sizes[symbol] = 3;
  std::vector<Tensor> inputs;
  for (const Port& port : program.signature.inputs()) {
    const Dims dims = OutputDims(port, sizes);
    double elements = 1;
    for (const int64_t dim : dims) elements *= static_cast<double>(dim);
    if (elements > 1e6) return;
    inputs.emplace_back(port.dtype, dims);
  }
  MakePlan(program, inputs);
}

// No change to a file gets past its checksum, so what is not a file counts as a manifest.
void ReadModule(const Bytes& input) {
  proto::Manifest manifest;
  if (LooksLikeModule(input) || !manifest.ParseFromString(std::string(input.view())))
    manifest = OrThrow(ParseModule(input)).manifest;
  for (const proto::Variant& variant : manifest.variants()) {
    const Program program = ReadProgram(manifest, variant);
    if (!program.control) Plan(program);
    for (const Program& segment : program.segments) Plan(segment);
  }
}

void ReadArrays(const Bytes& input) {
  if (LooksLikeNpz(input.view())) return OrThrow(ParseNpz(input).status());
  OrThrow(LooksLikeNpy(input.view()) ? ParseNpy(input).status() : ParseOnnxTensor(input).status());
}

// The first line is the header that gives the JSON's length, or empty for none.
void ReadHttpBody(const Bytes& input) {
  const size_t end = input.view().find('\n');
  http::Request request = {.method = "POST"};
  if (end > 0) request.headers[http::kJsonLengthHeader] = input.view().substr(0, end);
  request.read_body = [&](size_t) { return std::string(input.view().substr(end + 1)); };
  try {
    http::ReadInferRequest(request);
  } catch (const http::Refusal& refusal) {
    Fail("%s", refusal.what());
  }
}

}  // namespace

Target MakeTarget(const std::string& name) {
  if (name == "agent") return MakeAgentTarget();
  const std::map<std::string, void (*)(const Bytes&)> readers = {
      {"onnx", ReadOnnx},     {"text", ReadText},     {"module", ReadModule},
      {"arrays", ReadArrays}, {"http", ReadHttpBody},
  };
  if (!readers.contains(name)) Fail("there is no target \"%s\"", name);
  return [read = readers.at(name)](std::string_view input) {
    return Catch([&] { read({input.data(), input.size(), nullptr}); });
  };
}

}  // namespace ferry::fuzz
