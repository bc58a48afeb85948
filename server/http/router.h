// Admits each request, hands it to its route, and turns errors into responses.

#pragma once

#include <string>
#include <vector>

#include "rpc/listener.h"
#include "server/http/message.h"
#include "server/http/routes.h"
#include "server/hub.h"

namespace ferry::http {

class Router : public Site {
 public:
  // `address` is that of its port.
  Router(Hub& hub, const ListenAddress& address);

  Response Answer(const Request& request) override;
  Response Refuse(const Refusal& why) override;

 private:
  Response Dispatch(const Request& request);
  void RequireOwnHost(const Request& request) const;
  Response Sealed(Response response) const;

  Hub& hub_;
  const ListenAddress address_;
  const std::vector<Route> routes_ = Routes();
  const std::string content_policy_;
};

}  // namespace ferry::http
