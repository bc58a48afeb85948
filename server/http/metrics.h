// The hub's figures, in Prometheus's text format.

#pragma once

#include "server/http/message.h"
#include "server/http/routes.h"

namespace ferry::http {

Response GetMetrics(const Call& call);

}  // namespace ferry::http
