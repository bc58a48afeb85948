#include "server/serving/release.h"

#include <algorithm>
#include <utility>

#include "common/arrays/feeds.h"
#include "common/status.h"
#include "device_agents/runtime/selector.h"

namespace ferry::serving {
namespace {

constexpr int64_t kMaxMadeUpBytes = 64 << 20;

std::vector<Tensor> GivenSample(const Signature& signature, const TensorMessages& messages) {
  Feeds feeds;
  auto message = messages.begin();
  for (const Port& input : signature.inputs()) {
    if (input.default_value || message == messages.end()) continue;
    const std::optional<DType> dtype = ParseDType(message->dtype());
    if (!dtype) Fail("the sample has a type that is not known");
    feeds[input.name] = Tensor(*dtype, {message->dims().begin(), message->dims().end()},
                               Bytes::CopyOf(message->data()));
    ++message;
  }
  RequireAllInputs(signature.inputs(), feeds);
  std::vector<Tensor> sample = InOrder(signature.inputs(), feeds);
  OrThrow(signature.Bind(sample));
  return sample;
}

// With `rows` for the symbols that start a shape, and `size` for the rest.
std::vector<Tensor> MadeUpSample(const Signature& signature, int64_t rows, int64_t size) {
  std::vector<Port> inputs = signature.inputs();
  SymbolValues sizes;
  for (const std::string& symbol : signature.symbols()) sizes[symbol] = size;
  for (const Port& input : inputs) {
    if (!input.shape.empty() && input.shape[0].symbol()) sizes[*input.shape[0].symbol()] = rows;
  }
  for (const Port& input : inputs) {
    if (Product(input.shape).Evaluate(sizes) > kMaxMadeUpBytes / ByteWidth(input.dtype)) {
      Fail("it is too large");
    }
  }
  for (const Port& output : signature.outputs()) {
    if (std::ranges::any_of(output.shape, DependsOnData)) continue;
    if (std::ranges::count(OutputDims(output, sizes), 0) > 0) Fail("it is too small");
  }
  FixDims(inputs, sizes);
  Feeds feeds;
  MakeUpInputs(inputs, feeds);
  std::vector<Tensor> sample = InOrder(signature.inputs(), feeds);
  OrThrow(signature.Bind(sample));
  return sample;
}

std::optional<std::vector<Tensor>> MadeUpSample(const Signature& signature) {
  for (const int64_t size : {32, 64, 224, 1024, 16000, 8, 1}) {
    for (const int64_t rows : {int64_t{1}, size}) {
      auto sample = Catch([&] { return MadeUpSample(signature, rows, size); });
      if (sample.ok()) return *std::move(sample);
    }
  }
  return std::nullopt;
}

}  // namespace

Release::Release(proto::ModelVersion given, Module compiled)
    : version(std::move(given)),
      module(std::move(compiled)),
      signature(OrThrow(Signature::Parse(module))),
      limits{.timeout = ToCallOptions(version.limits()).timeout},
      sample_is_made_up(version.sample().empty()) {
  sample = sample_is_made_up ? MadeUpSample(signature) : GivenSample(signature, version.sample());
  TensorMessages().Swap(version.mutable_sample());
}

bool Release::Selects(const proto::DeviceInfo& device) const {
  return std::ranges::any_of(version.selectors(), [&](const std::string& selector) {
    return DeviceMatcher(selector)(device);
  });
}

LoadedRelease::LoadedRelease(const Release& release, Fleet& fleet, const std::string& device,
                             const WaitCheck& check)
    : route_(fleet.Dial(device, kServingUser, check)), session_(std::move(route_.stream), check) {
  session_.Load(device, release.module,
                {.threads = release.version.threads(), .title = release.version.name()});
}

}  // namespace ferry::serving
