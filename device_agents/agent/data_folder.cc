#include "device_agents/agent/data_folder.h"

#include <algorithm>

#include "common/file.h"
#include "common/status.h"
#include "common/version.h"
#include "rpc/secrets.h"

namespace ferry {
namespace {

constexpr int kKeyBytes = 24;
constexpr uint32_t kTokenFileFormat = 1;

// A file that cannot be seen may be there, and reading it then says what is wrong.
bool IsAbsent(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::status(path, ignored).type() == std::filesystem::file_type::not_found;
}

}  // namespace

std::string AgentKey(const std::filesystem::path& data_dir, const std::string& name) {
  const std::filesystem::path path = data_dir / (name + ".key");
  if (IsAbsent(path)) {
    MakePrivateFolder(data_dir, "--data-dir");
    WritePrivateFile(path, RandomHex(kKeyBytes) + "\n");
  }
  return ReadToken(path);
}

std::vector<proto::Token> TokenFile::LoadTokens() {
  if (IsAbsent(path_)) return {};
  const Bytes contents = OrThrow(MapFile(path_));
  proto::TokenFile file;
  if (!file.ParseFromString(std::string(contents.view())) || file.format() == 0) {
    Fail("%s is damaged; delete it, and make the tokens again", path_.string());
  }
  if (file.format() > kTokenFileFormat) {
    Fail("%s has format %d, but TensorFerry %s reads formats up to %d; upgrade the agent",
         path_.string(), file.format(), Version(), kTokenFileFormat);
  }
  return {file.tokens().begin(), file.tokens().end()};
}

void TokenFile::SaveToken(const proto::Token& token) {
  std::vector<proto::Token> tokens = LoadTokens();
  const auto old = std::ranges::find(tokens, token.id(), &proto::Token::id);
  (old == tokens.end() ? tokens.emplace_back() : *old) = token;
  proto::TokenFile file;
  file.set_format(kTokenFileFormat);
  file.mutable_tokens()->Add(tokens.begin(), tokens.end());
  MakePrivateFolder(path_.parent_path(), "--data-dir");
  WritePrivateFile(path_, file.SerializeAsString());
}

}  // namespace ferry
