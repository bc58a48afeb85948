// A whole agent, with real workers, whose client is the input. That is a row of records:
//
//   a byte that picks a sound request, or none; a byte of length; that many bytes
//
// If the first byte's top bit is set, those bytes are pairs of a place in the encoded request and
// what to put there. Otherwise they follow it, and so are merged into it.

#include <deque>
#include <memory>

#include "common/temporary_folder.h"
#include "device_agents/agent/agent.h"
#include "device_agents/agent/worker.h"
#include "device_agents/runtime/watchdog.h"
#include "rpc/protocol.h"
#include "tests/device_agents/test_modules.h"
#include "tests/fuzz/targets.h"

namespace ferry::fuzz {
namespace {

// A benchmark may be as long as it likes.
constexpr absl::Duration kPatience = absl::Seconds(1);

std::vector<std::string> SoundRequests(const Module& module) {
  std::vector<proto::SessionRequest> requests(8);
  *requests[1].mutable_hello() = OwnVersions();
  proto::LoadRequest& load = *requests[2].mutable_load();
  load.set_device("fuzzed/cpu:0");
  load.set_module_format(OwnVersions().module_format());
  load.set_threads(1);
  *load.mutable_manifest() = module.manifest;
  for (proto::TensorData* x :
       {requests[3].mutable_run()->add_inputs(), requests[4].mutable_bench()->add_inputs(),
        requests[5].mutable_profile()->add_inputs(), requests[6].mutable_state()->add_inputs()}) {
    x->set_dtype("float32");
    x->add_dims(5);
    x->set_data(std::string(5 * sizeof(float), '\0'));
  }
  requests[4].mutable_bench()->set_runs(1);
  requests[5].mutable_profile()->set_runs(1);
  requests[7].mutable_unload();
  std::vector<std::string> encoded;
  encoded.reserve(requests.size());
  for (const auto& request : requests) encoded.push_back(request.SerializeAsString());
  return encoded;
}

class ScriptedStream : public ServerStream {
 public:
  ScriptedStream(std::string_view script, const Module& module)
      : script_(script), module_(module), sound_(SoundRequests(module)) {}

  bool Read(proto::SessionRequest& request) override {
    if (!blobs_.empty()) {
      request.set_chunk(std::string(blobs_.front().view()));
      blobs_.pop_front();
      return true;
    }
    if (script_.size() < 2) return false;
    const auto kind = static_cast<uint8_t>(script_[0]);
    const std::string_view bytes = script_.substr(2, static_cast<uint8_t>(script_[1]));
    script_.remove_prefix(2 + bytes.size());
    std::string encoded = sound_[kind % sound_.size()];
    if (kind < 0x80 || encoded.empty()) return request.ParseFromString(encoded.append(bytes));
    for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
      const size_t place = static_cast<uint8_t>(bytes[i]) + size_t{256} * (kind / 8 % 16);
      encoded[place % encoded.size()] = bytes[i + 1];
    }
    return request.ParseFromString(encoded);
  }

  bool Write(const proto::SessionReply& reply) override {
    for (const uint32_t index : reply.missing_blobs().blobs()) {
      if (index < module_.blobs.size()) blobs_.push_back(module_.blobs[index]);
    }
    if (reply.has_failure() && !absl::IsInternal(status_)) status_ = ToStatus(reply.failure());
    return true;
  }

  bool Abandoned() override { return MonotonicTime() > end_; }
  const Caller& caller() const override { return caller_; }
  const absl::Status& status() const { return status_; }

 private:
  std::string_view script_;
  const Module& module_;
  const std::vector<std::string> sound_;
  const absl::Duration end_ = MonotonicTime() + kPatience;
  const Caller caller_;
  std::deque<Bytes> blobs_;
  absl::Status status_;
};

struct Subject {
  const AgentFlags flags = {
      .name = "fuzzed", .input_limit_bytes = 1 << 20, .confinement = {.memory_bytes = 1 << 30}};
  Spawner spawner{[this](FileDescriptor socket) { WorkerMain(std::move(socket), flags); }};
  const TemporaryFolder folder;
  BlobCache cache{folder.path(), 1 << 20};
  Agent agent{flags, spawner, cache};
  const Module module = AddModule({1, 2, 3});
};

}  // namespace

Target MakeAgentTarget() {
  return [subject = std::make_shared<Subject>()](std::string_view input) {
    ScriptedStream stream(input, subject->module);
    subject->agent.Serve(stream);
    return stream.status();
  };
}

}  // namespace ferry::fuzz
