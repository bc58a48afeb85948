#include "compiler/dump.h"

#include "common/file.h"
#include "common/status.h"

namespace ferry {

Dump Dump::Within(const std::string& folder) const {
  return enabled() ? Dump(directory_ / folder) : *this;
}

void Dump::Write(const std::string& name, const std::function<std::string()>& contents) const {
  if (!enabled()) return;
  std::error_code error;
  std::filesystem::create_directories(directory_, error);
  if (error) Fail("cannot make the folder %s for --dump: %s", directory_.string(), error.message());
  OrThrow(WriteFile(directory_ / name, contents()));
}

}  // namespace ferry
