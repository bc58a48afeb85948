#include "client/serving/load.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "common/status.h"
#include "device_agents/runtime/watchdog.h"
#include "rpc/inference_tensors.h"

namespace ferry {
namespace {

using inference::ModelInferResponse;

constexpr const char* kInfer = "/inference.GRPCInferenceService/ModelInfer";
// Messages differ in their figures, so there may be as many as requests.
constexpr size_t kMaxKindsOfError = 5;

inference::ModelInferRequest RequestOf(const LoadPlan& plan) {
  inference::ModelInferRequest request;
  request.set_model_name(plan.model);
  for (const auto& [name, tensor] : plan.feeds) {
    Describe(name, tensor, *request.add_inputs());
    request.add_raw_input_contents()->assign(tensor.bytes().view());
  }
  return request;
}

void Record(absl::StatusOr<ModelInferResponse>& response, absl::Duration time, LoadResult& result) {
  if (!response.ok()) {
    const std::string message(response.status().message());
    const bool listed = result.errors.size() < kMaxKindsOfError || result.errors.contains(message);
    ++result.errors[listed ? message : "other errors"];
    return;
  }
  auto& parameters = *response->mutable_parameters();
  const auto milliseconds = [&](const char* name) {
    return static_cast<double>(parameters[name].int64_param()) / 1e6;
  };
  result.latency_ms.push_back(absl::ToDoubleMilliseconds(time));
  result.queue_ms.push_back(milliseconds("queue_time_ns"));
  result.device_ms.push_back(milliseconds("device_time_ns"));
  result.batch_mates += parameters["batch_requests"].int64_param();
  ++result.by_device[parameters["device"].string_param()];
}

}  // namespace

int64_t LoadResult::failed() const {
  int64_t sum = 0;
  for (const auto& [message, count] : errors) sum += count;
  return sum;
}

double LoadResult::per_second() const {
  return static_cast<double>(latency_ms.size()) / absl::ToDoubleSeconds(elapsed);
}

double LoadResult::mean_batch() const {
  return static_cast<double>(batch_mates) / static_cast<double>(latency_ms.size());
}

LoadResult ApplyLoad(Connection& hub, const LoadPlan& plan) {
  const inference::ModelInferRequest request = RequestOf(plan);
  LoadResult result = {.version = hub.Call<ModelInferResponse>(kInfer, request).model_version()};

  std::mutex mutex;
  std::condition_variable all_done;
  int at_work = plan.concurrency;
  std::atomic<int64_t> started = 0;
  const absl::Duration start = MonotonicTime();
  const auto call_again_and_again = [&](const std::stop_token& stop) {
    while (
        !stop.stop_requested() &&
        (plan.requests > 0 ? started++ < plan.requests : MonotonicTime() < start + plan.duration)) {
      const absl::Duration sent = MonotonicTime();
      auto response = Catch([&] { return hub.Call<ModelInferResponse>(kInfer, request); });
      const absl::Duration now = MonotonicTime();
      const std::scoped_lock lock(mutex);
      Record(response, now - sent, result);
      result.elapsed = std::max(result.elapsed, now - start);
    }
    const std::scoped_lock lock(mutex);
    if (--at_work == 0) all_done.notify_one();
  };
  std::vector<std::jthread> callers;
  while (std::ssize(callers) < plan.concurrency) callers.emplace_back(call_again_and_again);

  std::unique_lock lock(mutex);
  while (!all_done.wait_for(lock, std::chrono::milliseconds(200), [&] { return at_work == 0; })) {
    if (plan.on_progress) plan.on_progress(std::ssize(result.latency_ms));
  }
  return result;
}

}  // namespace ferry
