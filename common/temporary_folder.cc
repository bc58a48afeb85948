#include "common/temporary_folder.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "common/environment.h"
#include "common/file.h"
#include "common/status.h"

namespace ferry {

TemporaryFolder::TemporaryFolder(std::string parent) {
  if (parent.empty()) parent = Environment("TMPDIR");
  if (parent.empty()) parent = "/tmp";
  path_ = parent + "/ferry-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr) {
    OrThrow(SystemError(errno, "cannot make a temporary folder in " + parent + " (set TMPDIR)"));
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace ferry
