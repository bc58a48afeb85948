// Arrays whose type is not their input's, as when NumPy saved its default float64.

#pragma once

#include <string>
#include <vector>

#include "common/arrays/feeds.h"

namespace ferry {

// Gives each feed the type of its input, and returns a note for each that changed. No value may
// change, except that a float may round to a finite one of a narrower type. Throws Error.
std::vector<std::string> ConvertFeeds(const std::vector<Port>& inputs, Feeds& feeds);

}  // namespace ferry
