// Who may call a server: its tokens, and what their roles allow. Functions here throw Error.

#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "proto/token_service.pb.h"
#include "rpc/rate_limit.h"

namespace ferry {

// Several times what one hub can answer.
inline constexpr int kDefaultMaxRate = 100'000;

// What a call does, and so which roles may make it.
enum class Need : uint8_t {
  kAnyRole,
  kJoin,        // agent
  kInfer,       // inference, user, admin
  kUse,         // user, admin
  kAdminister,  // admin
};

struct Caller {
  // The token's owner, or on a server with no tokens the name that the caller gives.
  std::string user;
  bool is_admin = false;
  // Of a stored token.
  std::string token_hash;
};

// The token in the value of an Authorization header, "Bearer TOKEN"; else nothing.
std::string TokenOfHeader(const std::string& value);

// Where tokens are kept. Access makes one call at a time.
class TokenStore {
 public:
  virtual ~TokenStore() = default;

  // The oldest first.
  virtual std::vector<proto::Token> LoadTokens() = 0;
  // Adds it, or replaces the one of its id.
  virtual void SaveToken(const proto::Token& token) = 0;
  // Other servers may be using it too.
  virtual bool is_shared() const { return false; }
};

// Stores a new token, whose secret is nowhere but in the result.
proto::CreateTokenReply IssueToken(TokenStore& store, const proto::CreateTokenRequest& request);

// Safe to use from several threads.
class Access {
 public:
  // Tells an open call that its token is good no longer.
  class Watch {
   public:
    // `on_lapse` is called with the reason, at once on revoking and within a second of expiry, and
    // then each second. It runs on another thread, never after the destructor has returned, and
    // must neither block nor use `access`.
    Watch(Access& access, const Caller& caller, std::function<void(const absl::Status&)> on_lapse);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

   private:
    friend class Access;
    Access& access_;
    const std::string token_hash_;
    const std::function<void(const absl::Status&)> on_lapse_;
    std::list<const Watch*>::iterator place_;
  };

  // Admits everyone.
  explicit Access(int max_rate = kDefaultMaxRate) : rate_(max_rate) {}
  // `master`, unless it is empty, is a token of every role that is not stored and cannot be
  // revoked. With neither it nor any stored token, revoked ones included, everyone is admitted.
  Access(TokenStore& store, const std::string& master, int max_rate = kDefaultMaxRate);

  bool is_open() const { return store_ == nullptr; }

  // Throws kUnauthenticated, kPermissionDenied, or kResourceExhausted for a token that calls more
  // than `max_rate` times a second. `token` may be empty.
  Caller Admit(const std::string& token, const std::string& claimed_user, Need need);

  // Whether the token of a caller who was admitted is still good.
  absl::Status Recheck(const Caller& caller);

  // Returns once every hub that shares the store knows the token.
  proto::CreateTokenReply Create(const proto::CreateTokenRequest& request);
  proto::TokenList List();
  void Revoke(const std::string& id);

 private:
  Caller Identify(const std::string& token, const std::string& claimed_user, Need need);
  TokenStore& Store() const;
  // Reads the store again, as another hub may share it, and tells the watches. Needs store_mutex_.
  void Refresh();
  void RefreshEverySecond(const std::stop_token& stop);
  // Needs mutex_.
  absl::Status Validity(const std::string& hash) const;

  RateLimit rate_;
  TokenStore* store_ = nullptr;
  std::string master_hash_;
  // Taken before mutex_, which is never held while the store is slow.
  std::mutex store_mutex_;
  std::mutex mutex_;
  std::map<std::string, proto::Token> by_hash_;
  std::list<const Watch*> watches_;
  std::jthread refresher_;
};

}  // namespace ferry
