#include "common/arrays/external_data.h"

#include <algorithm>
#include <system_error>

#include "common/file.h"
#include "common/status.h"

namespace ferry::onnx_import {
namespace {

namespace fs = std::filesystem;

bool Contains(const fs::path& folder, const fs::path& file) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

fs::path ExternalData::Locate(const std::string& location) const {
  if (model_path_.empty()) {
    Fail("external data \"%s\" can only be found beside a model's file; give the model's path",
         location);
  }
  const auto refuse = [&] {
    Fail("external data \"%s\" lies outside the model's folder; move it there", location);
  };
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.is_absolute() || Contains("..", relative)) refuse();

  const fs::path folder = fs::weakly_canonical(fs::absolute(model_path_).parent_path());
  std::error_code error;
  fs::path file = fs::canonical(folder / relative, error);
  if (error) {
    Fail("cannot read external data \"%s\" in %s: %s", location, folder.string(), error.message());
  }
  // Download caches keep both files in one store, and link to them from a named folder.
  const fs::path store = fs::weakly_canonical(fs::absolute(model_path_)).parent_path();
  if (!Contains(folder, file) && file.parent_path() != store) refuse();
  if (!fs::is_regular_file(file)) Fail("external data \"%s\" is not a regular file", location);
  return file;
}

Bytes ExternalData::Map(const std::string& location, uint64_t offset, uint64_t size) {
  if (!files_.contains(location)) files_[location] = OrThrow(MapFile(Locate(location).string()));
  const Bytes& file = files_[location];
  if (offset > file.size() || size > file.size() - offset) {
    Fail("%d bytes from offset %d run past the end of external data \"%s\", which has %d", size,
         offset, location, file.size());
  }
  return file.Slice(offset, size);
}

}  // namespace ferry::onnx_import
