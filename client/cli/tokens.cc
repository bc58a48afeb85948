// ferry token create, list and revoke.

#include "absl/strings/numbers.h"
#include "client/cli/commands.h"
#include "client/cli/options.h"
#include "client/fleet_json.h"
#include "common/status.h"
#include "common/text.h"
#include "rpc/connection.h"

namespace ferry::cli {
namespace {

// 0 for never.
int64_t LifetimeMilliseconds(const std::string& text) {
  if (text.empty() || text == "never") return 0;
  absl::Duration life;
  absl::CivilDay day;
  double days = 0;
  if (text.ends_with('d') && absl::SimpleAtod(text.substr(0, text.size() - 1), &days)) {
    life = absl::Hours(24) * days;
  } else if (absl::ParseCivilTime(text, &day)) {
    life = absl::FromCivil(day, absl::UTCTimeZone()) - absl::FromUnixMillis(NowMilliseconds());
  } else {
    absl::ParseDuration(text, &life);
  }
  if (life < absl::Milliseconds(1)) {
    Fail("--expires: \"%s\" is not a time to come; write it like 90d, 12h, 30m or 2030-01-31",
         text);
  }
  return absl::ToInt64Milliseconds(life);
}

std::string State(const proto::Token& token) {
  if (token.revoked_ms() != 0) return "revoked";
  return token.expires_ms() != 0 && token.expires_ms() <= NowMilliseconds() ? "expired" : "valid";
}

std::string Expiry(const proto::Token& token) {
  return token.expires_ms() == 0 ? "never" : FormatTime(token.expires_ms());
}

}  // namespace

void CreateTokenCommand(const Flags& flags, Console& console) {
  if (Printable(flags.owner) != flags.owner) Fail("--owner must be printable text");
  proto::CreateTokenRequest request;
  request.set_role(Printable(flags.role));
  request.set_owner(flags.owner);
  request.set_lifetime_ms(LifetimeMilliseconds(flags.expires));
  const auto made = RequireServer(flags, console)
                        ->connection()
                        ->Call<proto::CreateTokenReply>("TokenService/CreateToken", request);
  if (flags.json) return console.Result(NewTokenJson(made));
  const proto::Token& token = made.token();
  console.Result(Printable(made.secret()) + "\n");
  console.Note(
      absl::StrFormat("token %s, of %s, has the role %s and expires %s; it is shown only once",
                      token.id(), token.owner(), token.role(), Expiry(token)));
}

void ListTokensCommand(const Flags& flags, Console& console) {
  const auto list = RequireServer(flags, console)
                        ->connection()
                        ->Call<proto::TokenList>("TokenService/ListTokens", proto::Signal());
  if (flags.json) return console.Result(TokensJson(list));
  Table table = {{"ID", "ROLE", "OWNER", "CREATED", "EXPIRES", "STATE"}};
  for (const proto::Token& token : list.tokens()) {
    table.push_back({token.id(), token.role(), token.owner(), FormatTime(token.created_ms()),
                     Expiry(token), State(token)});
  }
  console.Result(FormatTable(table));
}

void RevokeTokenCommand(const Flags& flags, Console& console) {
  const auto server = RequireServer(flags, console)->connection();
  for (const std::string& id : flags.ids) {
    proto::RevokeTokenRequest request;
    request.set_id(Printable(id));
    server->Call("TokenService/RevokeToken", request);
    console.Result("revoked " + request.id() + "\n");
  }
}

}  // namespace ferry::cli
