#include "server/store/stored_tokens.h"

namespace ferry {

std::vector<proto::Token> StoredTokens::LoadTokens() {
  std::vector<proto::Token> tokens;
  database_.Run(
      "SELECT id, hash, role, owner, created_ms, expires_ms, revoked_ms FROM tokens "
      "ORDER BY created_ms, id",
      {}, [&](const Row& row) {
        proto::Token& token = tokens.emplace_back();
        token.set_id(row.String(0));
        token.set_hash(row.String(1));
        token.set_role(row.String(2));
        token.set_owner(row.String(3));
        token.set_created_ms(row.Integer(4));
        token.set_expires_ms(row.Integer(5));
        token.set_revoked_ms(row.Integer(6));
      });
  return tokens;
}

void StoredTokens::SaveToken(const proto::Token& token) {
  database_.Run(
      "INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7) "
      "ON CONFLICT (id) DO UPDATE SET revoked_ms = $7",
      {token.id(), token.hash(), token.role(), token.owner(), token.created_ms(),
       token.expires_ms(), token.revoked_ms()});
}

}  // namespace ferry
