#include "server/setup.h"

#include <filesystem>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/environment.h"
#include "common/file.h"
#include "common/status.h"
#include "common/text.h"
#include "device_agents/runtime/selector.h"
#include "rpc/access.h"
#include "rpc/address.h"
#include "rpc/secrets.h"
#include "server/authority.h"
#include "server/store/schema.h"
#include "server/store/stored_tokens.h"

namespace ferry {
namespace {

namespace fs = std::filesystem;

struct TlsFolder {
  explicit TlsFolder(const HubFlags& flags) : folder(absolute(flags.data_dir) / "tls") {}

  fs::path folder;
  fs::path ca_cert = folder / "ca.pem";
  fs::path ca_key = folder / "ca.key";
  // Written last, so a hub that has it is set up.
  fs::path cert = folder / "hub.pem";
  fs::path key = folder / "hub.key";
};

std::string Read(const fs::path& path) { return std::string(OrThrow(MapFile(path)).view()); }

KeyPair AuthorityOf(const TlsFolder& tls) {
  if (!exists(tls.cert)) {
    Fail("%s has no authority; run `ferry-server init`, or pass --data-dir", tls.folder.string());
  }
  return {Read(tls.ca_cert), Read(tls.ca_key)};
}

// So that the hub can also be called from its own machine.
std::vector<std::string> WithLoopback(std::vector<std::string> hosts) {
  hosts.insert(hosts.end(), {"localhost", "127.0.0.1", "::1"});
  return hosts;
}

std::string ForShell(const std::string& word) {
  return "'" + absl::StrReplaceAll(Printable(word), {{"'", "'\\''"}}) + "'";
}

std::string NewSecret(TokenStore& tokens, const char* role, const std::string& owner) {
  proto::CreateTokenRequest request;
  request.set_role(role);
  request.set_owner(owner);
  return IssueToken(tokens, request).secret();
}

// All of it can be pasted into a shell.
constexpr const char* kInstructions = R"(# Start the hub:
ferry-server --listen 0.0.0.0:$PORT --http 0.0.0.0:8080 --data-dir $DATA$DATABASE

# On each board:
$SAVE_CA
(umask 077; echo $AGENT > ~/.config/ferry/agent.token)
ferry-agent --join $ADDRESS --tls-ca ~/.config/ferry/ca.pem --token-file ~/.config/ferry/agent.token

# On your laptop. This token is an admin's, and `ferry token create` makes others:
$SAVE_CA
export FERRY_SERVER=$ADDRESS FERRY_TLS_CA=~/.config/ferry/ca.pem FERRY_TOKEN=$ADMIN
ferry devices

# The hub keeps only the hashes of the tokens, so they cannot be shown again.
)";

}  // namespace

std::string InitHub(const HubFlags& flags) {
  const TlsFolder tls(flags);
  if (exists(tls.cert)) {
    Fail("%s is set up already; `ferry-server renew` signs its certificate anew",
         flags.data_dir.string());
  }
  const KeyPair authority = MakeAuthority();
  const std::string key = MakePrivateKey();
  const std::string cert = SignServer(authority, key, WithLoopback(flags.hosts), flags.days);

  const std::unique_ptr<Database> database = OpenDatabase(flags);
  MakePrivateFolder(tls.folder, "--data-dir");
  StoredTokens tokens(*database);
  const std::string user = IsPlainName(Environment("USER")) ? Environment("USER") : "admin";
  std::string agent_token;
  std::string admin_token;
  database->Transaction([&] {
    agent_token = NewSecret(tokens, "agent", "boards");
    admin_token = NewSecret(tokens, "admin", user);
    WritePrivateFile(tls.ca_key, authority.key);
    OrThrow(WriteFile(tls.ca_cert, authority.cert));
    WritePrivateFile(tls.key, key);
    OrThrow(WriteFile(tls.cert, cert));
  });
  const std::string address = ToString(Address{flags.hosts.front(), flags.port});
  return absl::StrReplaceAll(
      kInstructions,
      {{"$PORT", std::to_string(flags.port)},
       {"$DATABASE", flags.database.empty() ? "" : " --database \"$FERRY_DATABASE\""},
       {"$DATA", ForShell(absolute(flags.data_dir))},
       {"$SAVE_CA", "mkdir -p ~/.config/ferry && cat > ~/.config/ferry/ca.pem <<'END'\n" +
                        authority.cert + "END"},
       {"$ADDRESS", address.starts_with('[') ? ForShell(address) : address},
       {"$AGENT", agent_token},
       {"$ADMIN", admin_token}});
}

// The key stays, so that one file changes and no pair is ever half replaced.
std::string RenewCertificate(const HubFlags& flags) {
  const TlsFolder tls(flags);
  const KeyPair authority = AuthorityOf(tls);
  const std::string cert = SignServer(
      authority, Read(tls.key),
      WithLoopback(flags.hosts.empty() ? HostsOf(Read(tls.cert)) : flags.hosts), flags.days);
  OrThrow(WriteFile(tls.cert, cert));
  return absl::StrFormat("renewed for %s, as %s; a running hub uses it from its next connection\n",
                         Count(flags.days, "day"), Printable(absl::StrJoin(HostsOf(cert), ", ")));
}

std::string IssueClientCertificate(const HubFlags& flags) {
  if (!IsPlainName(flags.name)) {
    Fail("\"%s\" cannot name a certificate; use letters, digits, '.', '-' and '_'", flags.name);
  }
  const TlsFolder tls(flags);
  const KeyPair authority = AuthorityOf(tls);
  const std::string cert_file = flags.name + ".pem";
  const std::string key_file = flags.name + ".key";
  for (const std::string& file : {cert_file, key_file}) {
    if (fs::exists(file)) Fail("%s is there already; remove it, or give another name", file);
  }
  const std::string key = MakePrivateKey();
  WritePrivateFile(key_file, key);
  OrThrow(WriteFile(cert_file, SignClient(authority, key, flags.name, flags.days)));
  return absl::StrFormat(
      "wrote the files for --tls-cert %s --tls-key %s\nthe hub asks for them if it has --tls-ca "
      "%s\n",
      cert_file, key_file, ForShell(tls.ca_cert));
}

std::string BackUpHub(const HubFlags& flags) {
  if (!flags.database.empty()) Fail("the database is PostgreSQL's; copy it with pg_dump");
  const fs::path file = DatabaseFile(flags.data_dir);
  if (!exists(file)) Fail("there is no database at %s; pass --data-dir", file.string());
  OpenSqlite(file)->BackUp(flags.name);
  return absl::StrFormat("wrote %s (%s)\n", Printable(flags.name),
                         FormatBytes(fs::file_size(flags.name)));
}

std::unique_ptr<Database> OpenDatabase(const HubFlags& flags) {
  if (flags.database.empty()) return OpenDataFolder(flags.data_dir);
  std::unique_ptr<Database> database = OpenPostgres(flags.database);
  MakePrivateFolder(flags.data_dir, "--data-dir or FERRY_DATA_DIR");
  Migrate(*database);
  return database;
}

TlsFiles TlsFilesOf(const HubFlags& flags) {
  const TlsFolder tls(flags);
  if (!flags.tls.cert.empty() || !flags.tls.key.empty() || !exists(tls.cert)) return flags.tls;
  return {tls.cert, tls.key, flags.tls.ca};
}

}  // namespace ferry
