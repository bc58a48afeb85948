#include "rpc/remote_history.h"

#include <utility>

#include "rpc/blob_transfer.h"
#include "rpc/stash.h"

namespace ferry {
namespace {

class RemoteHistory : public History {
 public:
  RemoteHistory(std::shared_ptr<Connection> hub, WaitCheck check)
      : hub_(std::move(hub)), check_(std::move(check)) {}

  void Add(const proto::BenchRecord& record, const Module* module) override {
    proto::AddRecordRequest request;
    *request.mutable_record() = record;
    const auto call = [&] { hub_->Call("HubService/AddRecord", request); };
    if (module == nullptr) return call();
    *request.mutable_manifest() = module->manifest;
    WithStashed(*hub_, *module, {}, check_, call);
  }

  std::vector<proto::BenchRecord> Find(const proto::RecordQuery& query) override {
    const auto list = hub_->Call<proto::RecordList>("HubService/FindRecords", query);
    return {list.records().begin(), list.records().end()};
  }

  Module Fetch(const std::string& module_hash) override {
    proto::ReadManifestRequest which;
    which.set_module_hash(module_hash);
    return AssembleModule(
        hub_->Call<proto::Manifest>("HubService/ReadManifest", which),
        [&](const std::string& hash, int64_t piece) {
          proto::ReadBlobRequest request;
          request.set_hash(hash);
          request.set_piece(piece);
          return hub_->Call<proto::BlobPiece>("HubService/ReadBlob", request).data();
        });
  }

  void AddProfile(const proto::Profile& profile) override {
    hub_->Call("HubService/AddProfile", profile);
  }

 private:
  const std::shared_ptr<Connection> hub_;
  const WaitCheck check_;
};

}  // namespace

std::unique_ptr<History> OpenRemoteHistory(std::shared_ptr<Connection> hub, WaitCheck check) {
  return std::make_unique<RemoteHistory>(std::move(hub), std::move(check));
}

}  // namespace ferry
