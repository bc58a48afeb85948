// JSON in responses.

#pragma once

#include <nlohmann/json.hpp>

#include "server/http/message.h"

namespace ferry::http {

using Json = nlohmann::json;

// For people to read: every string is made printable.
Response PrintableResponse(Json json);
// For programs: strings stay as they are, but for bytes that are not UTF-8.
std::string Dump(const Json& json);
Response JsonResponse(const Json& json);

template <typename Range, typename Convert>
Json ArrayOf(const Range& range, Convert convert) {
  Json array = Json::array();
  for (const auto& item : range) array.push_back(convert(item));
  return array;
}

}  // namespace ferry::http
