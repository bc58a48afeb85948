#include "rpc/access.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "common/hash.h"
#include "common/status.h"
#include "common/text.h"
#include "device_agents/runtime/watchdog.h"
#include "rpc/daemon.h"
#include "rpc/protocol.h"
#include "rpc/secrets.h"

namespace ferry {
namespace {

constexpr absl::Duration kRefreshInterval = absl::Seconds(1);
constexpr int kIdBytes = 4;
// So many that an unsalted, fast hash of the secret gives nothing away.
constexpr int kSecretBytes = 24;
constexpr size_t kMaxNameCharacters = 64;
constexpr int64_t kMaxLifetimeMs = int64_t{100} * 366 * 24 * 3600 * 1000;

std::vector<std::string> RolesFor(Need need) {
  switch (need) {
    case Need::kAnyRole: return {"agent", "user", "inference", "admin"};
    case Need::kJoin: return {"agent"};
    case Need::kInfer: return {"inference", "user", "admin"};
    case Need::kUse: return {"user", "admin"};
    case Need::kAdminister: return {"admin"};
  }
  return {};
}

std::string Shown(const std::string& name) {
  return std::string(FirstCharacters(Printable(name), kMaxNameCharacters));
}

}  // namespace

std::string TokenOfHeader(const std::string& value) {
  return absl::StartsWithIgnoreCase(value, std::string(kBearer)) ? value.substr(kBearer.size())
                                                                 : "";
}

proto::CreateTokenReply IssueToken(TokenStore& store, const proto::CreateTokenRequest& request) {
  const std::vector<std::string> roles = RolesFor(Need::kAnyRole);
  if (std::ranges::count(roles, request.role()) == 0) {
    Fail("\"%s\" is not a role; the roles are %s", Shown(request.role()),
         absl::StrJoin(roles, ", "));
  }
  if (request.owner().empty() || Shown(request.owner()) != request.owner()) {
    Fail("a token's owner must be 1 to %d printable characters", kMaxNameCharacters);
  }
  if (request.lifetime_ms() < 0 || request.lifetime_ms() > kMaxLifetimeMs) {
    Fail("a token's life must be above 0 and at most 100 years; leave it out for no expiry");
  }
  proto::CreateTokenReply reply;
  reply.set_secret("ferry_" + RandomHex(kSecretBytes));
  proto::Token& token = *reply.mutable_token();
  const std::vector<proto::Token> others = store.LoadTokens();
  while (token.id().empty() || std::ranges::count(others, token.id(), &proto::Token::id) != 0) {
    token.set_id(RandomHex(kIdBytes));
  }
  token.set_role(request.role());
  token.set_owner(request.owner());
  token.set_created_ms(NowMilliseconds());
  if (request.lifetime_ms() > 0) token.set_expires_ms(token.created_ms() + request.lifetime_ms());
  token.set_hash(Sha256(reply.secret()));
  store.SaveToken(token);
  token.clear_hash();
  return reply;
}

Access::Watch::Watch(Access& access, const Caller& caller,
                     std::function<void(const absl::Status&)> on_lapse)
    : access_(access), token_hash_(caller.token_hash), on_lapse_(std::move(on_lapse)) {
  const std::scoped_lock lock(access_.mutex_);
  place_ = access_.watches_.insert(access_.watches_.end(), this);
}

Access::Watch::~Watch() {
  const std::scoped_lock lock(access_.mutex_);
  access_.watches_.erase(place_);
}

Access::Access(TokenStore& store, const std::string& master, int max_rate) : rate_(max_rate) {
  if (master.empty() && store.LoadTokens().empty()) return;
  store_ = &store;
  if (!master.empty()) master_hash_ = Sha256(master);
  Refresh();
  refresher_ = std::jthread([this](const std::stop_token& stop) { RefreshEverySecond(stop); });
}

Caller Access::Admit(const std::string& token, const std::string& claimed_user, Need need) {
  Caller caller = Identify(token, claimed_user, need);
  // An agent calls when the hub asks it to, and a fleet may share one token.
  if (need != Need::kJoin) rate_.Count(caller.token_hash, MonotonicTime());
  return caller;
}

Caller Access::Identify(const std::string& token, const std::string& claimed_user, Need need) {
  const std::string claimed = claimed_user.empty() ? "anonymous" : Shown(claimed_user);
  if (is_open()) return {.user = claimed, .is_admin = true};
  if (token.empty()) {
    throw Error(absl::StatusCode::kUnauthenticated,
                "the server needs a token; pass --token-file, or set FERRY_TOKEN");
  }
  // Comparing hashes takes a time that says nothing of the secrets.
  const std::string hash = Sha256(token);
  if (hash == master_hash_) return {.user = claimed, .is_admin = true};

  const std::scoped_lock lock(mutex_);
  OrThrow(Validity(hash));
  const proto::Token& known = by_hash_.at(hash);
  if (const std::vector<std::string> roles = RolesFor(need);
      std::ranges::count(roles, known.role()) == 0) {
    throw Error(absl::StatusCode::kPermissionDenied,
                absl::StrFormat("the token has the role %s, but this needs %s; an admin can make "
                                "one with `ferry token create --role %s`",
                                known.role(), absl::StrJoin(roles, " or "), roles.front()));
  }
  return {.user = known.owner(), .is_admin = known.role() == "admin", .token_hash = hash};
}

absl::Status Access::Recheck(const Caller& caller) {
  if (caller.token_hash.empty()) return absl::OkStatus();
  const std::scoped_lock lock(mutex_);
  return Validity(caller.token_hash);
}

absl::Status Access::Validity(const std::string& hash) const {
  const auto refusal = [](const std::string& why) {
    return absl::UnauthenticatedError(why + "; an admin can make one with `ferry token create`");
  };
  const auto found = by_hash_.find(hash);
  if (found == by_hash_.end()) return refusal("the server does not know the token");
  const proto::Token& token = found->second;
  if (token.revoked_ms() != 0) return refusal("the token was revoked");
  if (token.expires_ms() != 0 && token.expires_ms() <= NowMilliseconds()) {
    return refusal("the token expired at " + FormatTime(token.expires_ms()));
  }
  return absl::OkStatus();
}

TokenStore& Access::Store() const {
  if (!is_open()) return *store_;
  throw Error(absl::StatusCode::kFailedPrecondition,
              "the server admits everyone, and has no tokens; restart it with --token-file, or for "
              "a hub run `ferry-server init` first");
}

proto::CreateTokenReply Access::Create(const proto::CreateTokenRequest& request) {
  std::unique_lock lock(store_mutex_);
  proto::CreateTokenReply reply = IssueToken(Store(), request);
  Refresh();
  lock.unlock();
  if (store_->is_shared()) absl::SleepFor(kRefreshInterval * 1.5);
  return reply;
}

proto::TokenList Access::List() {
  const std::scoped_lock lock(store_mutex_);
  proto::TokenList list;
  for (proto::Token& token : Store().LoadTokens()) {
    token.clear_hash();
    *list.add_tokens() = std::move(token);
  }
  return list;
}

void Access::Revoke(const std::string& id) {
  const std::scoped_lock lock(store_mutex_);
  std::vector<proto::Token> tokens = Store().LoadTokens();
  const auto token = std::ranges::find(tokens, id, &proto::Token::id);
  if (token == tokens.end()) {
    // What was typed may be a secret, so it is not repeated.
    throw Error(absl::StatusCode::kNotFound, "no token has that id; `ferry token list` shows them");
  }
  if (token->revoked_ms() != 0) return;
  token->set_revoked_ms(NowMilliseconds());
  store_->SaveToken(*token);
  Refresh();
}

void Access::Refresh() {
  const absl::StatusOr<std::vector<proto::Token>> tokens =
      Catch([&] { return store_->LoadTokens(); });
  const std::scoped_lock lock(mutex_);
  // While the store is out of reach, the tokens last read stay good until they expire.
  if (tokens.ok()) {
    by_hash_.clear();
    for (const proto::Token& token : *tokens) by_hash_[token.hash()] = token;
  }
  for (const Watch* watch : watches_) {
    if (watch->token_hash_.empty()) continue;
    if (const absl::Status status = Validity(watch->token_hash_); !status.ok()) {
      watch->on_lapse_(status);
    }
  }
}

void Access::RefreshEverySecond(const std::stop_token& stop) {
  while (Sleep(kRefreshInterval, stop)) {
    const std::scoped_lock lock(store_mutex_);
    Refresh();
  }
}

}  // namespace ferry
