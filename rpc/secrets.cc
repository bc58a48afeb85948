#include "rpc/secrets.h"

#include <fcntl.h>
#include <openssl/rand.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "common/environment.h"
#include "common/file.h"
#include "common/status.h"

namespace ferry {
namespace {

constexpr size_t kMaxTokenBytes = 1024;

}  // namespace

std::string RandomHex(int bytes) {
  std::string random(bytes, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char*>(random.data()), bytes) != 1) {
    throw Error(absl::StatusCode::kUnavailable, "the system gives no random numbers");
  }
  return absl::BytesToHexString(random);
}

std::string ReadToken(const std::string& file) {
  if (!file.empty()) return CleanToken(OrThrow(MapFile(file)).view(), file);
  const std::string token = Environment("FERRY_TOKEN");
  return token.empty() ? token : CleanToken(token, "FERRY_TOKEN");
}

std::string CleanToken(std::string_view text, const std::string& source) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  const absl::string_view token = absl::StripAsciiWhitespace({text.data(), text.size()});
  if (token.empty() || token.size() > kMaxTokenBytes ||
      !std::ranges::all_of(token, absl::ascii_isgraph)) {
    Fail("%s does not hold a token, which is one word of 1 to %d ASCII characters", source,
         kMaxTokenBytes);
  }
  return std::string(token);
}

void MakePrivateFolder(const std::filesystem::path& folder, const char* flag) {
  std::error_code error;
  if (std::filesystem::create_directories(folder, error)) chmod(folder.c_str(), S_IRWXU);
  if (!error && access(folder.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (error) {
    Fail("cannot keep files in \"%s\": %s; choose another folder with %s", folder.string(),
         error.message(), flag);
  }
}

void WritePrivateFile(const std::filesystem::path& path, std::string_view contents) {
  std::string temporary = path.string() + ".XXXXXX";
  const FileDescriptor file(mkostemp(temporary.data(), O_CLOEXEC));
  const auto failure = [&] { return SystemError(errno, "cannot write " + path.string()); };
  if (!file.valid()) OrThrow(failure());
  absl::Status status = WriteAll(file, contents, path);
  if (status.ok() && (fsync(file.get()) != 0 || rename(temporary.c_str(), path.c_str()) != 0)) {
    status = failure();
  }
  if (!status.ok()) unlink(temporary.c_str());
  OrThrow(status);
  fsync(FileDescriptor(open(absolute(path).parent_path().c_str(), O_RDONLY | O_CLOEXEC)).get());
}

}  // namespace ferry
