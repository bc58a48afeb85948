// How a request carries its token, and how a browser comes to have one: a form, then a cookie.

#pragma once

#include <string>

#include "server/http/message.h"
#include "server/http/routes.h"

namespace ferry::http {

// From the Authorization header if there is one, or else from the cookie. May be empty.
std::string TokenOf(const Request& request);
// From the body that the form posts.
std::string TokenOfForm(const Request& request);

// The form, with the reason why the request was refused if it had a token.
Response SignInPage(const Request& request, int status, const std::string& reason);
// What lets a Content-Security-Policy allow that page's style, which is inline as files need a
// token.
std::string SignInStyleSource();

Response SignIn(const Call& call);
Response SignOut(const Call& call);

}  // namespace ferry::http
