#include "server/http/router.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "common/text.h"
#include "server/http/json.h"
#include "server/http/sign_in.h"

namespace ferry::http {
namespace {

int HttpStatus(absl::StatusCode code) {
  using enum absl::StatusCode;
  switch (code) {
    case kInvalidArgument: return 400;
    case kUnauthenticated: return 401;
    case kPermissionDenied: return 403;
    case kNotFound: return 404;
    case kUnimplemented: return 501;
    case kResourceExhausted: return 429;
    case kUnavailable: return 503;
    case kDeadlineExceeded: return 504;
    default: return 500;
  }
}

Response ErrorResponse(int status, const std::string& message, const std::string& path = "") {
  // The inference protocol fixes the form of its own errors.
  if (path == "/v2" || path.starts_with("/v2/")) {
    Response response = PrintableResponse({{"error", message}});
    response.status = status;
    return response;
  }
  return {.status = status, .body = "error: " + Printable(message) + "\n"};
}

// What stands in `path` for each {name} of the route's, if it matches.
std::optional<Fields> Match(const Route& route, const std::vector<absl::string_view>& path) {
  Fields parameters;
  size_t next = 0;
  for (const absl::string_view step : absl::StrSplit(route.path, '/')) {
    if (next == path.size()) return std::nullopt;
    const absl::string_view given = path[next++];
    if (absl::StartsWith(step, "{") && !given.empty()) {
      parameters[std::string(step.substr(1, step.size() - 2))] = std::string(given);
    } else if (step != given) {
      return std::nullopt;
    }
  }
  return next == path.size() ? std::optional(std::move(parameters)) : std::nullopt;
}

// Of a Host header, without its port and brackets.
std::string NameOfHost(const std::string& host) {
  if (host.starts_with('[')) return host.substr(1, host.find(']') - 1);
  return host.substr(0, host.find(':'));
}

// A page elsewhere can make a browser post here. SameSite does not stop one on another port of this
// host, and a hub with no tokens has no cookie to withhold. Scripts send neither header.
void RequireOwnOrigin(const Request& request) {
  const std::string site = ValueOf(request.headers, "sec-fetch-site");
  const std::string origin = ValueOf(request.headers, "origin");
  if (site.empty() ? origin.empty() || origin.ends_with("://" + ValueOf(request.headers, "host"))
                   : site == "same-origin") {
    return;
  }
  throw Refusal(403, "a page of another origin sent this; use the hub's own dashboard");
}

}  // namespace

Router::Router(Hub& hub, const ListenAddress& address)
    : hub_(hub),
      address_(address),
      // With trusted types required and no policy to make them, no string can become markup.
      content_policy_("default-src 'none'; script-src 'self'; style-src 'self' " +
                      SignInStyleSource() +
                      "; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
                      "frame-ancestors 'none'; require-trusted-types-for 'script'; "
                      "trusted-types 'none'") {}

Response Router::Answer(const Request& request) {
  absl::StatusOr<Response> answer = Catch([&] {
    try {
      return Dispatch(request);
    } catch (const Refusal& refusal) {
      return ErrorResponse(refusal.status(), refusal.what(), request.path);
    }
  });
  if (answer.ok()) return Sealed(*std::move(answer));

  const int status = HttpStatus(answer.status().code());
  const std::string message(answer.status().message());
  const bool to_browser = absl::StrContains(ValueOf(request.headers, "accept"), "text/html");
  Response response = (status == 401 || status == 403) && to_browser
                          ? SignInPage(request, status, message)
                          : ErrorResponse(status, message, request.path);
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return Sealed(std::move(response));
}

Response Router::Refuse(const Refusal& why) {
  return Sealed(ErrorResponse(why.status(), why.what()));
}

Response Router::Dispatch(const Request& request) {
  RequireOwnHost(request);
  if (request.method != "GET") RequireOwnOrigin(request);
  const std::vector<absl::string_view> path = absl::StrSplit(request.path, '/');
  std::optional<Fields> parameters;
  const auto route = std::ranges::find_if(routes_, [&](const Route& candidate) {
    if (candidate.method == request.method) parameters = Match(candidate, path);
    return parameters.has_value();
  });
  const bool found = route != routes_.end();
  const std::string token =
      found && route->token_of != nullptr ? route->token_of(request) : TokenOf(request);
  if (token.empty() && !hub_.access.is_open()) {
    throw Error(absl::StatusCode::kUnauthenticated,
                "the hub needs a token; send the header \"Authorization: Bearer TOKEN\"");
  }
  const Caller caller = hub_.access.Admit(token, "", found ? route->need : Need::kAnyRole);
  if (parameters) return route->answer({hub_, request, caller, token, *parameters});

  const auto other =
      std::ranges::find_if(routes_, [&](const Route& r) { return Match(r, path).has_value(); });
  if (other == routes_.end()) throw Refusal(404, "there is no such route; /api/routes lists them");
  Response response =
      ErrorResponse(405, other->path + " takes only " + other->method, request.path);
  response.headers.emplace_back("Allow", other->method);
  return response;
}

// Being on loopback is all that guards a hub with no tokens. A site that points its own name at
// 127.0.0.1 gets past that, but its visitors' browsers still send that name.
void Router::RequireOwnHost(const Request& request) const {
  if (!hub_.access.is_open() || !IsLoopback(address_.numeric())) return;
  const std::string name = NameOfHost(ValueOf(request.headers, "host"));
  if (absl::EqualsIgnoreCase(name, "localhost") || IsLoopback({name}) ||
      absl::EqualsIgnoreCase(name, address_.given().host)) {
    return;
  }
  throw Refusal(403,
                "a hub with no tokens answers only to localhost and loopback addresses; use one of "
                "those, or give it tokens with `ferry-server init`");
}

Response Router::Sealed(Response response) const {
  response.headers.insert(response.headers.end(), {{"Content-Security-Policy", content_policy_},
                                                   {"X-Content-Type-Options", "nosniff"},
                                                   {"Cross-Origin-Resource-Policy", "same-origin"},
                                                   {"Referrer-Policy", "same-origin"},
                                                   {"Cache-Control", "no-store"}});
  return response;
}

}  // namespace ferry::http
