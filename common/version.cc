#include "common/version.h"

namespace ferry {

std::string Version() { return FERRY_VERSION; }

}  // namespace ferry
