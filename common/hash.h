// The cryptographic hash that names blobs and sources.

#pragma once

#include <string>
#include <string_view>

namespace ferry {

// SHA-256, as 64 lower-case hexadecimal digits.
std::string Sha256(std::string_view contents);

}  // namespace ferry
