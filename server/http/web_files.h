// The files of web/, as they were built into the program.

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ferry::http {

struct WebFile {
  std::string name;
  std::string_view contents;
};

// CMakeLists.txt writes the definition.
std::vector<WebFile> WebFiles();

}  // namespace ferry::http
