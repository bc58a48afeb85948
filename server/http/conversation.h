// Speaks HTTP/1.1 on one connection.

#pragma once

#include "server/http/connection.h"
#include "server/http/message.h"
#include "server/http/tls_context.h"

namespace ferry::http {

// Answers requests until the client leaves, is too slow, or sends one that is not read to its end.
// `tls` is null for no encryption. Throws Error.
void Converse(Connection& connection, TlsContext* tls, Site& site);

}  // namespace ferry::http
