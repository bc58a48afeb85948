// ferry-server: a hub, until a signal ends it, or one command on its data folder.

#include <cstdio>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "common/exit_status.h"
#include "common/file.h"
#include "common/status.h"
#include "rpc/secrets.h"
#include "server/flags.h"
#include "server/grpc_services.h"
#include "server/http/port.h"
#include "server/http/probe.h"
#include "server/http/router.h"
#include "server/relay.h"
#include "server/setup.h"
#include "server/store/stored_tokens.h"

namespace ferry {
namespace {

void Serve(const HubFlags& flags) {
  const sigset_t signals = BecomeDaemon();
  std::optional<ServerTls> certificate;
  if (const TlsFiles files = TlsFilesOf(flags); !files.empty()) certificate.emplace(files);
  ServerTls* tls = certificate ? &*certificate : nullptr;
  const std::unique_ptr<Database> database = OpenDatabase(flags);
  StoredTokens tokens(*database);
  Access access(tokens, ReadToken(flags.token_file), flags.max_rate);
  const bool guarded = tls != nullptr && !access.is_open();
  const ListenAddress address =
      OrThrow(ListenAddress::Check(flags.listen, guarded || flags.insecure));
  std::optional<ListenAddress> http_address;
  if (!flags.http.empty()) {
    http_address = OrThrow(ListenAddress::Check(flags.http, guarded || flags.insecure));
  }

  BlobCache cache(flags.data_dir, flags.max_disk_bytes, {"--data-dir", "--max-disk"});
  Hub hub = {*database, access, cache, {.noun = "hub", .max_sessions = flags.max_sessions}};
  std::optional<http::Router> router;
  std::optional<http::Port> http_port;
  if (http_address) http_port.emplace(*http_address, tls, router.emplace(hub, *http_address));
  Relay relay(hub);
  const std::unique_ptr<ExtraService> hub_service = MakeHubService(hub);
  const std::unique_ptr<ExtraService> standard = MakeStandardServices(hub);
  const std::unique_ptr<ExtraService> models = MakeModelService(hub);
  const std::unique_ptr<ExtraService> inference = MakeInferenceService(hub);
  const std::unique_ptr<Listener> listener = OrThrow(Listen(
      address, relay, access,
      {.tls = tls, .extras = {hub_service.get(), standard.get(), models.get(), inference.get()}}));
  const absl::Cleanup answer_all = [&] { hub.models.Stop(); };
  if (!guarded && !IsLoopback(address.numeric())) {
    Log("warning: whoever can reach this port, or watch its traffic, can run any code on the "
        "agents");
  }
  if (!guarded && http_address && !IsLoopback(http_address->numeric())) {
    Log("warning: whoever can reach the HTTP port, or watch its traffic, can read the dashboard "
        "and any token that is sent to it");
  }
  Announce("listening on " + ToString(listener->address()));
  if (http_port) Announce("http on " + ToString(http_port->address()));

  int signal = 0;
  while (sigwait(&signals, &signal) != 0 || signal == SIGCHLD) {
  }
  Drain(hub.lifecycle, signals);
}

void Print(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    OrThrow(SystemError(errno, "cannot write to standard output"));
  }
}

void Run(const HubFlags& flags) {
  switch (flags.command) {
    case HubFlags::Command::kServe: return Serve(flags);
    case HubFlags::Command::kInit: return Print(InitHub(flags));
    case HubFlags::Command::kRenew: return Print(RenewCertificate(flags));
    case HubFlags::Command::kCert: return Print(IssueClientCertificate(flags));
    case HubFlags::Command::kBackUp: return Print(BackUpHub(flags));
    case HubFlags::Command::kProbe:
      return http::Probe(flags.http, flags.live ? "/v2/health/live" : "/v2/health/ready",
                         ReadToken(flags.token_file), flags.tls,
                         !flags.tls.empty() || !TlsFilesOf(flags).empty());
  }
}

}  // namespace
}  // namespace ferry

int main(int argc, char** argv) {
  const auto flags = ferry::ParseHubFlags(argc, argv);
  if (const int* exit_status = std::get_if<int>(&flags)) return *exit_status;
  const absl::Status status = ferry::Catch([&] { ferry::Run(std::get<ferry::HubFlags>(flags)); });
  if (!status.ok()) ferry::Log("error: " + std::string(status.message()));
  return ferry::ExitStatus(status);
}
