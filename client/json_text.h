// What the files that write JSON share. Scripts are written against it, so fields are only ever
// added.

#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>

namespace ferry {

using Json = nlohmann::ordered_json;

// It is all ASCII: other characters are escaped, and bytes that are not UTF-8 become U+FFFD.
inline std::string Dump(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

template <typename Range, typename Convert = std::identity>
Json Array(const Range& range, Convert convert = {}) {
  Json array = Json::array();
  for (const auto& element : range) array.push_back(convert(element));
  return array;
}

}  // namespace ferry
