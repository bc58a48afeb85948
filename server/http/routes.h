// Every route of the HTTP port, and what answers it.

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "rpc/access.h"
#include "server/http/message.h"
#include "server/hub.h"

namespace ferry::http {

// A request that has been admitted.
struct Call {
  Hub& hub;
  const Request& request;
  Caller caller;
  std::string token;
  // What stands in the path for each {name} of its route's.
  Fields parameters;
};

struct Route {
  std::string method;
  // "/v2/models/{model}". The first route that matches is taken.
  std::string path;
  Need need;
  // May throw Error or Refusal.
  std::function<Response(const Call&)> answer;
  // Finds the token, where that is neither in the Authorization header nor in the cookie.
  std::string (*token_of)(const Request&) = nullptr;
};

std::vector<Route> Routes();

}  // namespace ferry::http
