// A hub's tokens, in its database.

#pragma once

#include <vector>

#include "rpc/access.h"
#include "server/store/database.h"

namespace ferry {

class StoredTokens : public TokenStore {
 public:
  explicit StoredTokens(Database& database) : database_(database) {}

  std::vector<proto::Token> LoadTokens() override;
  void SaveToken(const proto::Token& token) override;
  bool is_shared() const override { return database_.is_shared(); }

 private:
  Database& database_;
};

}  // namespace ferry
