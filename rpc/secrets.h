// Making, reading and keeping secrets. Functions here throw Error.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace ferry {

// Unpredictable, as twice that many hexadecimal digits.
std::string RandomHex(int bytes);

// The token in `file`, or with no file in FERRY_TOKEN. Empty if there is neither.
std::string ReadToken(const std::string& file);
// `text` without the space, or the byte order mark, that an editor put around it. Errors call it
// `source`, and never show it.
std::string CleanToken(std::string_view text, const std::string& source);

// Makes the folder, if it is not there, for its owner alone. Errors name the `flag` that chose it.
void MakePrivateFolder(const std::filesystem::path& folder, const char* flag);
// Whole or not at all, and at no moment readable by anyone else.
void WritePrivateFile(const std::filesystem::path& path, std::string_view contents);

}  // namespace ferry
