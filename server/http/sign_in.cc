#include "server/http/sign_in.h"

#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/hash.h"
#include "common/text.h"

namespace ferry {

// sign_in.html.
std::string_view SignInHtml();

namespace http {
namespace {

constexpr size_t kMaxFormBytes = 16 << 10;
// Thirty days.
constexpr int kCookieSeconds = 30 * 24 * 3600;

// Browsers let only HTTPS on this very host set a cookie of that prefix.
std::string CookieStart(const Request& request) {
  return request.secure ? "__Host-ferry=" : "ferry=";
}

// The cookie holds the token itself, so that it lapses when the token does and outlives a restart.
Response GoHomeWithCookie(const Request& request, const std::string& token, int seconds) {
  const std::string cookie =
      CookieStart(request) + absl::WebSafeBase64Escape(token) +
      "; Path=/; HttpOnly; SameSite=Strict; Max-Age=" + std::to_string(seconds) +
      (request.secure ? "; Secure" : "");
  return {.status = 303, .headers = {{"Location", "/"}, {"Set-Cookie", cookie}}};
}

std::string AsHtml(const std::string& text) {
  return absl::StrReplaceAll(Printable(text), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

}  // namespace

std::string TokenOf(const Request& request) {
  if (request.headers.contains("authorization")) {
    return TokenOfHeader(request.headers.at("authorization"));
  }
  for (absl::string_view cookie : absl::StrSplit(ValueOf(request.headers, "cookie"), ';')) {
    cookie = absl::StripAsciiWhitespace(cookie);
    std::string token;
    if (absl::ConsumePrefix(&cookie, CookieStart(request)) &&
        absl::WebSafeBase64Unescape(cookie, &token)) {
      return token;
    }
  }
  return "";
}

std::string TokenOfForm(const Request& request) {
  std::string token = ValueOf(ParseForm(request.read_body(kMaxFormBytes)), "token");
  absl::StripAsciiWhitespace(&token);
  return token;
}

Response SignInPage(const Request& request, int status, const std::string& reason) {
  const bool tried = request.method == "POST" || !TokenOf(request).empty();
  return {.status = status,
          .type = "text/html; charset=utf-8",
          .body = absl::StrReplaceAll(std::string(SignInHtml()),
                                      {{"$REASON", tried ? AsHtml(reason) : ""}})};
}

std::string SignInStyleSource() {
  constexpr std::string_view kStart = "<style>";
  std::string_view style = SignInHtml().substr(0, SignInHtml().find("</style>"));
  style.remove_prefix(style.find(kStart) + kStart.size());
  return "'sha256-" + absl::Base64Escape(absl::HexStringToBytes(Sha256(style))) + "'";
}

Response SignIn(const Call& call) {
  return GoHomeWithCookie(call.request, call.token, kCookieSeconds);
}

Response SignOut(const Call& call) { return GoHomeWithCookie(call.request, "", 0); }

}  // namespace http
}  // namespace ferry
