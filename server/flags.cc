#include "server/flags.h"

#include <CLI/CLI.hpp>
#include <climits>

#include "common/cache_root.h"
#include "common/environment.h"
#include "common/exit_status.h"
#include "common/status.h"
#include "common/version.h"
#include "rpc/daemon.h"

namespace ferry {
namespace {

using Command = HubFlags::Command;

constexpr const char* kFooter = R"(A SIZE is a count of bytes, or of K, M, G or T (powers of 1024).

Examples:
  ferry-server --listen 127.0.0.1:7070 --http 127.0.0.1:8080
  ferry-server init --host hub.lab && ferry-server --listen 0.0.0.0:7070 --http 0.0.0.0:8080

SIGTERM or SIGINT lets running calls finish, then exits; a second one stops them.)";

template <typename Value>
CLI::Option* Option(CLI::App& app, const char* name, Value& value, const char* placeholder,
                    const char* help) {
  return app.add_option(name, value, help)->option_text(placeholder)->allow_extra_args(false);
}

void AddCommands(CLI::App& app, HubFlags& flags, std::string& data_dir) {
  const auto add = [&](const char* name, Command command, const char* help,
                       const char* example) -> CLI::App& {
    CLI::App& subcommand = *app.add_subcommand(name, help)->group("Commands");
    subcommand.footer(absl::StrFormat("Example:\n  ferry-server %s %s", name, example));
    subcommand.callback([&flags, command] { flags.command = command; });
    Option(subcommand, "--data-dir", data_dir, "DIR",
           "The hub's (default: ~/.local/share/ferry/hub)");
    if (command != Command::kBackUp && command != Command::kProbe) {
      Option(subcommand, "--days", flags.days, "N", "The certificate's life (default: 730)")
          ->check(CLI::Range(1, 7300));
    }
    return subcommand;
  };
  CLI::App& init =
      add("init", Command::kInit,
          "Make a certificate authority, a certificate and the first tokens", "--host hub.lab");
  Option(init, "--host", flags.hosts, "NAME",
         "A name or address that others reach it by; repeatable")
      ->required();
  Option(init, "--port", flags.port, "N", "For the lines that it prints (default: 7070)")
      ->check(CLI::Range(1, 65535));
  Option(init, "--database", flags.database, "URL", "Where the tokens go, as for the hub itself");
  Option(add("renew", Command::kRenew, "Sign the hub's certificate anew, even while it runs",
             "--days 365"),
         "--host", flags.hosts, "NAME", "Replace its names; repeatable");
  add("cert", Command::kCert, "Write NAME.pem and NAME.key here, for a client's mutual TLS",
      "laptop")
      .add_option("NAME", flags.name)
      ->required();
  add("backup", Command::kBackUp, "Copy the database to FILE, even while the hub runs", "copy.db")
      .add_option("FILE", flags.name)
      ->required();
  CLI::App& probe =
      add("probe", Command::kProbe, "Exit with 0 if the hub on this machine is ready, or else 1",
          "--http 127.0.0.1:8080");
  Option(probe, "--http", flags.http, "HOST:PORT", "As the hub was given")->required();
  probe.add_flag("--live", flags.live, "Ask only whether it answers");
  Option(probe, "--token-file", flags.token_file, "FILE", "Default: the token in $FERRY_TOKEN");
  Option(probe, "--tls-ca", flags.tls.ca, "FILE", "Use TLS, as with a data folder that has tls/");
  Option(probe, "--tls-cert", flags.tls.cert, "FILE", "For mutual TLS");
  Option(probe, "--tls-key", flags.tls.key, "FILE", "Its key");
}

HubFlags Parse(CLI::App& app, int argc, char** argv) {
  HubFlags flags;
  std::string data_dir;
  std::string max_disk = "20G";
  Option(app, "--listen", flags.listen, "HOST:PORT",
         "Where agents and clients call; 0 is any port");
  Option(app, "--http", flags.http, "HOST:PORT",
         "Where to serve inference, the dashboard and metrics");
  Option(app, "--data-dir", data_dir, "DIR",
         "For the database, the cache and tls/ (default: ~/.local/share/ferry/hub)");
  Option(app, "--database", flags.database, "URL",
         "postgresql://..., which hubs may share (default: $FERRY_DATABASE, else SQLite)");
  Option(app, "--max-disk", max_disk, "SIZE", "The most that the cache holds (default: 20G)");
  Option(app, "--max-sessions", flags.max_sessions, "N",
         "The most sessions at once (default: 4096)")
      ->check(CLI::Range(1, INT_MAX));
  Option(app, "--max-rate", flags.max_rate, "N",
         "The most calls a second, for each token (default: 100000)")
      ->check(CLI::Range(1, INT_MAX));
  Option(app, "--token-file", flags.token_file, "FILE",
         "A token of every role, beside the stored ones (default: $FERRY_TOKEN)");
  Option(app, "--tls-cert", flags.tls.cert, "FILE", "Its certificate (default: the one from init)");
  Option(app, "--tls-key", flags.tls.key, "FILE", "That certificate's private key");
  Option(app, "--tls-ca", flags.tls.ca, "FILE",
         "Ask every caller for a certificate from this authority");
  app.add_flag("--insecure", flags.insecure, "Listen beyond loopback without both TLS and tokens");
  AddCommands(app, flags, data_dir);
  app.require_subcommand(0, 1);
  app.set_version_flag("--version", "ferry-server " + Version());
  app.footer(kFooter);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.parse(argc, argv);

  if (flags.command == Command::kServe && flags.listen.empty()) {
    Fail("give --listen HOST:PORT, or a command; see ferry-server --help");
  }
  if (data_dir.empty() && DataRoot().empty()) Fail("there is no home folder; pass --data-dir");
  flags.data_dir = data_dir.empty() ? DataRoot() / "hub" : std::filesystem::path(data_dir);
  if (flags.database.empty()) flags.database = Environment("FERRY_DATABASE");
  flags.max_disk_bytes = ParseByteSize("--max-disk", max_disk);
  return flags;
}

}  // namespace

std::variant<HubFlags, int> ParseHubFlags(int argc, char** argv) {
  CLI::App app(
      "The hub: pools the devices of agents that join it, keeps their history, and serves "
      "models from them.\n",
      "ferry-server");
  try {
    return Parse(app, argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    Log(absl::StrFormat("error: %s; see ferry-server --help", error.what()));
  } catch (const Error& error) {
    Log(absl::StrFormat("error: %s", error.what()));
  }
  return kBadUsage;
}

}  // namespace ferry
