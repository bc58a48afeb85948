#include "server/http/routes.h"

#include "server/http/api.h"
#include "server/http/inference.h"
#include "server/http/metrics.h"
#include "server/http/sign_in.h"
#include "server/http/web_files.h"

namespace ferry::http {
namespace {

Route FileRoute(const WebFile& file) {
  const Fields types = {{"css", "text/css; charset=utf-8"},
                        {"html", "text/html; charset=utf-8"},
                        {"js", "text/javascript; charset=utf-8"},
                        {"svg", "image/svg+xml"}};
  const std::string& type = types.at(file.name.substr(file.name.rfind('.') + 1));
  return {"GET", file.name == "index.html" ? "/" : "/static/" + file.name, Need::kUse,
          [type, contents = file.contents](const Call&) {
            return Response{.type = type, .body = std::string(contents)};
          }};
}

}  // namespace

std::vector<Route> Routes() {
  std::vector<Route> routes = {
      {"GET", "/api/fleet", Need::kUse, GetFleet},
      {"GET", "/api/models", Need::kUse, GetModels},
      {"GET", "/api/history", Need::kUse, GetHistory},
      {"GET", "/api/latest", Need::kUse, GetLatest},
      {"GET", "/api/served", Need::kUse, GetServed},
      {"GET", "/api/profiles", Need::kUse, GetProfiles},
      {"GET", "/api/profile", Need::kUse, GetProfile},
      {"GET", "/api/routes", Need::kUse, GetRoutes},
      {"GET", "/metrics", Need::kUse, GetMetrics},
      {"POST", "/sign-in", Need::kUse, SignIn, TokenOfForm},
      {"POST", "/sign-out", Need::kUse, SignOut},
  };
  for (const WebFile& file : WebFiles()) routes.push_back(FileRoute(file));
  AddInferenceRoutes(routes);
  return routes;
}

}  // namespace ferry::http
