// The routes of the Open Inference Protocol.

#pragma once

#include <vector>

#include "server/http/routes.h"

namespace ferry::http {

void AddInferenceRoutes(std::vector<Route>& routes);

}  // namespace ferry::http
