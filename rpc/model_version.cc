#include "rpc/model_version.h"

#include "absl/strings/ascii.h"
#include "absl/time/time.h"
#include "common/status.h"
#include "device_agents/runtime/selector.h"
#include "rpc/inference_tensors.h"

namespace ferry {
namespace {

constexpr size_t kMaxNameBytes = 100;
constexpr size_t kMaxTextBytes = 1000;
constexpr int kMaxSelectors = 1000;
constexpr int kMaxBatch = 4096;
constexpr int kMaxQueue = 65536;
constexpr absl::Duration kMaxDelay = absl::Seconds(10);
// It travels in one message, beside the manifest.
constexpr size_t kMaxSampleBytes = 32 << 20;

}  // namespace

absl::Status NoSuchModel(const std::string& name) {
  return absl::NotFoundError("there is no model " + Quoted(name) + "; `ferry models` lists them");
}

void CheckModelVersion(const proto::ModelVersion& version) {
  const std::string& name = version.name();
  // A URL takes "." and ".." for steps, and /v2/models/stats is the statistics of all models.
  if (!IsPlainName(name) || name.size() > kMaxNameBytes || !absl::ascii_isalnum(name[0]) ||
      name == "stats") {
    Fail(
        "--name: %s cannot name a model; use up to %d letters, digits, '.', '-' and '_', "
        "starting with a letter or a digit, and not \"stats\"",
        Quoted(name), kMaxNameBytes);
  }
  if (version.selectors().empty() || version.selectors_size() > kMaxSelectors) {
    Fail("a model needs 1 to %d of --device", kMaxSelectors);
  }
  for (const std::string& selector : version.selectors()) {
    if (selector.size() > kMaxTextBytes) Fail("--device may have at most %d bytes", kMaxTextBytes);
    if (const auto none = SelectDevices({}, selector); !absl::IsNotFound(none.status())) {
      OrThrow(none.status());
    }
  }
  if (version.source().size() > kMaxTextBytes) {
    Fail("the name of a model's file may have at most %d bytes", kMaxTextBytes);
  }
  if (version.max_batch() < 0 || version.max_batch() > kMaxBatch) {
    Fail("--max-batch must be from 1 to %d", kMaxBatch);
  }
  if (version.max_queue() < 1 || version.max_queue() > kMaxQueue) {
    Fail("--max-queue must be from 1 to %d", kMaxQueue);
  }
  if (version.max_delay_ns() < 0 || absl::Nanoseconds(version.max_delay_ns()) > kMaxDelay) {
    Fail("--max-delay must be from 0 to %s", absl::FormatDuration(kMaxDelay));
  }
  size_t sample_bytes = 0;
  for (const proto::TensorData& tensor : version.sample()) sample_bytes += tensor.data().size();
  if (sample_bytes > kMaxSampleBytes) {
    Fail("--input has %d bytes, but a sample may have %d; give a smaller one, or none",
         sample_bytes, kMaxSampleBytes);
  }
}

}  // namespace ferry
