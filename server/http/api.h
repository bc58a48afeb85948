// The JSON that the dashboard reads. docs/dashboard.md lists its fields.

#pragma once

#include "server/http/message.h"
#include "server/http/routes.h"

namespace ferry::http {

Response GetFleet(const Call& call);
Response GetModels(const Call& call);
Response GetServed(const Call& call);
Response GetHistory(const Call& call);
Response GetLatest(const Call& call);
Response GetProfiles(const Call& call);
Response GetProfile(const Call& call);
Response GetRoutes(const Call& call);

}  // namespace ferry::http
