// Tables of users' text, written so that whatever opens them takes it as text. The first row is the
// heading.

#pragma once

#include <string>

#include "common/text.h"

namespace ferry {

// A cell that a spreadsheet would take for a formula gets an apostrophe first.
std::string CsvTable(const Table& rows);
std::string MarkdownTable(const Table& rows);

}  // namespace ferry
