#include "device_agents/c_api/ferry.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "common/file.h"
#include "common/module_file.h"
#include "common/status.h"
#include "common/version.h"
#include "device_agents/c_api/dlpack.h"
#include "device_agents/runtime/devices.h"
#include "device_agents/runtime/signature.h"

namespace ferry {
namespace {

// A FerryTensorInfo with the memory that it points to.
class TensorInfo {
 public:
  explicit TensorInfo(const Port& port) : name_(port.name) {
    for (const Size& size : port.shape) {
      shape_.push_back(size.constant().value_or(-1));
      const std::string& text = texts_.emplace_back(size.symbol().value_or(ToString(size)));
      symbols_.push_back(size.constant() ? nullptr : text.c_str());
    }
    info_ = {name_.c_str(), ToDLPack(port.dtype), static_cast<int32_t>(shape_.size()),
             shape_.data(), symbols_.data()};
  }
  TensorInfo(const TensorInfo&) = delete;
  TensorInfo& operator=(const TensorInfo&) = delete;

  const FerryTensorInfo* get() const { return &info_; }

 private:
  std::string name_;
  Dims shape_;
  std::deque<std::string> texts_;
  std::vector<const char*> symbols_;
  FerryTensorInfo info_{};
};

}  // namespace
}  // namespace ferry

struct FerryError {
  FerryCode code;
  std::string message;
};

struct FerryResults {
  std::vector<ferry::Tensor> tensors;
  // These point into the tensors.
  std::vector<DLTensor> views;
};

struct FerryModel {
  ferry::Signature signature;
  std::unique_ptr<ferry::Executable> executable;
  std::deque<ferry::TensorInfo> inputs, outputs;
};

namespace ferry {
namespace {

// For when there is no memory even for an error. Its message needs none, and it is never freed.
FerryError* OutOfMemory() {
  static FerryError error{FERRY_RESOURCE_EXHAUSTED, "out of memory"};
  return &error;
}

FerryCode CodeOf(const absl::Status& status) {
  for (const FerryCode code : {FERRY_INVALID_ARGUMENT, FERRY_NOT_FOUND, FERRY_RESOURCE_EXHAUSTED,
                               FERRY_FAILED_PRECONDITION, FERRY_UNIMPLEMENTED}) {
    if (status.raw_code() == code) return code;
  }
  return FERRY_INTERNAL;
}

template <typename Body>
FerryError* ErrorOf(const Body& body) {
  try {
    const absl::Status status = Catch(body);
    return status.ok() ? nullptr : new FerryError{CodeOf(status), std::string(status.message())};
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }
}

void RequireArgument(const void* pointer, const char* name) {
  if (pointer == nullptr) Fail("the argument \"%s\" is NULL", name);
}

FerryOptions Checked(const FerryOptions* options) {
  if (options == nullptr) return FERRY_DEFAULT_OPTIONS;
  if (options->size != sizeof(FerryOptions)) {
    Fail(
        "the options have a size of %d, not %d; start from FERRY_DEFAULT_OPTIONS, with a ferry.h "
        "no newer than this runtime (%s)",
        options->size, sizeof(FerryOptions), Version());
  }
  return *options;
}

FerryError* Load(const std::function<Bytes()>& read, const FerryOptions* given,
                 FerryModel** result) {
  return ErrorOf([&] {
    RequireArgument(static_cast<const void*>(result), "model");
    *result = nullptr;
    const FerryOptions options = Checked(given);
    CpuOptions cpu;
    if (options.cores != nullptr) cpu.cores = options.cores;
    if (options.spin_microseconds >= 0) cpu.spin = absl::Microseconds(options.spin_microseconds);
    const auto device = SelectLocalDevice(options.device != nullptr ? options.device : "", cpu);

    // A GPU keeps the module, to load it again if the device is lost.
    const Bytes contents = device->info().has_gpu() ? Bytes::CopyOf(read().view()) : read();
    const Module module = OrThrow(ParseVerifiedModule(contents));
    auto model = std::make_unique<FerryModel>(OrThrow(Signature::Parse(module.manifest)));
    model->executable = OrThrow(device->Load(module, {.threads = options.threads}));
    for (const Port& port : model->signature.inputs()) model->inputs.emplace_back(port);
    for (const Port& port : model->signature.outputs()) model->outputs.emplace_back(port);
    *result = model.release();
  });
}

}  // namespace
}  // namespace ferry

const char* ferry_version() {
  static const std::string kVersion = ferry::Version();
  return kVersion.c_str();
}

FerryCode ferry_error_code(const FerryError* error) {
  return error != nullptr ? error->code : FERRY_OK;
}

const char* ferry_error_message(const FerryError* error) {
  return error != nullptr ? error->message.c_str() : "";
}

void ferry_error_free(FerryError* error) {
  if (error != ferry::OutOfMemory()) delete error;
}

FerryError* ferry_load_file(const char* path, const FerryOptions* options, FerryModel** model) {
  const auto read = [&] {
    ferry::RequireArgument(path, "path");
    return ferry::OrThrow(ferry::MapFile(path));
  };
  return ferry::Load(read, options, model);
}

FerryError* ferry_load_memory(const void* data, size_t size, const FerryOptions* options,
                              FerryModel** model) {
  const auto read = [&] {
    ferry::RequireArgument(data, "data");
    return ferry::Bytes(data, size, /*owner=*/nullptr);
  };
  return ferry::Load(read, options, model);
}

void ferry_model_free(FerryModel* model) { delete model; }

size_t ferry_input_count(const FerryModel* model) {
  return model != nullptr ? model->inputs.size() : 0;
}

size_t ferry_output_count(const FerryModel* model) {
  return model != nullptr ? model->outputs.size() : 0;
}

const FerryTensorInfo* ferry_input(const FerryModel* model, size_t index) {
  return index < ferry_input_count(model) ? model->inputs[index].get() : nullptr;
}

const FerryTensorInfo* ferry_output(const FerryModel* model, size_t index) {
  return index < ferry_output_count(model) ? model->outputs[index].get() : nullptr;
}

const char* ferry_target(const FerryModel* model) {
  return model != nullptr ? model->executable->load_report().target.c_str() : "";
}

int32_t ferry_threads(const FerryModel* model) {
  return model != nullptr ? model->executable->load_report().threads : 0;
}

FerryError* ferry_output_shape(const FerryModel* model, const DLTensor* inputs, size_t input_count,
                               size_t index, int64_t* shape) {
  return ferry::ErrorOf([&] {
    ferry::RequireArgument(model, "model");
    const ferry::Signature& signature = model->signature;
    if (index >= signature.outputs().size()) {
      ferry::Fail("there is no output %d; the model has %d", index, signature.outputs().size());
    }
    const ferry::SymbolValues symbols = ferry::OrThrow(signature.Bind(ferry::ViewsOf(
        inputs, input_count, signature.inputs(), "input", ferry::Contents::kIgnored)));
    const ferry::Dims dims = ferry::OutputDims(signature.outputs()[index], symbols);
    if (!dims.empty()) ferry::RequireArgument(shape, "shape");
    std::ranges::copy(dims, shape);
  });
}

FerryError* ferry_run(FerryModel* model, const DLTensor* inputs, size_t input_count,
                      const DLTensor* outputs, size_t output_count) {
  return ferry::ErrorOf([&] {
    ferry::RequireArgument(model, "model");
    const ferry::Signature& signature = model->signature;
    const auto input_views = ferry::ViewsOf(inputs, input_count, signature.inputs(), "input");
    ferry::OrThrow(model->executable->RunInto(
        input_views, ferry::ViewsOf(outputs, output_count, signature.outputs(), "output"), {}));
  });
}

FerryError* ferry_evaluate(FerryModel* model, const DLTensor* inputs, size_t input_count,
                           FerryResults** results) {
  return ferry::ErrorOf([&] {
    ferry::RequireArgument(static_cast<const void*>(results), "results");
    *results = nullptr;
    ferry::RequireArgument(model, "model");
    const auto views = ferry::ViewsOf(inputs, input_count, model->signature.inputs(), "input");
    auto made = std::make_unique<FerryResults>();
    made->tensors = ferry::OrThrow(model->executable->Run(views, {})).outputs;
    for (ferry::Tensor& tensor : made->tensors) made->views.push_back(ferry::ToDLPack(tensor));
    *results = made.release();
  });
}

const DLTensor* ferry_result(const FerryResults* results, size_t index) {
  return results != nullptr && index < results->views.size() ? &results->views[index] : nullptr;
}

void ferry_results_free(FerryResults* results) { delete results; }
