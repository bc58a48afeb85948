// What an agent must not lose: the key that proves its name to hubs, and its tokens. Functions here
// throw Error.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "rpc/access.h"

namespace ferry {

// Made on the first call.
std::string AgentKey(const std::filesystem::path& data_dir, const std::string& name);

class TokenFile : public TokenStore {
 public:
  TokenFile(const std::filesystem::path& data_dir, const std::string& name)
      : path_(data_dir / (name + ".tokens")) {}

  std::vector<proto::Token> LoadTokens() override;
  void SaveToken(const proto::Token& token) override;

 private:
  std::filesystem::path path_;
};

}  // namespace ferry
