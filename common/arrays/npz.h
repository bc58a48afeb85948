// NumPy's .npz format: a zip archive of named .npy arrays.

#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/arrays/npy.h"
#include "common/bytes.h"
#include "common/tensor.h"

namespace ferry {

bool LooksLikeNpz(std::string_view contents);

// Reads what numpy.savez and numpy.savez_compressed write, at any size, and tests its checksums.
absl::StatusOr<std::map<std::string, Tensor>> ParseNpz(const Bytes& contents);

// The same arrays, to be read in pieces. They keep `contents` alive. Throws Error.
std::map<std::string, NpyRows> OpenNpz(const Bytes& contents);

// An uncompressed archive. The same arrays give the same bytes.
absl::StatusOr<Bytes> SerializeNpz(const std::vector<std::pair<std::string, Tensor>>& arrays);

}  // namespace ferry
