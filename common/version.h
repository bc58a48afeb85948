// The version of this build.

#pragma once

#include <string>

namespace ferry {

// "MAJOR.MINOR.PATCH", from the top-level CMakeLists.txt.
std::string Version();

}  // namespace ferry
