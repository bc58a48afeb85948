#include "server/http/json.h"

#include <vector>

#include "common/text.h"

namespace ferry::http {

Response PrintableResponse(Json json) {
  for (std::vector<Json*> left = {&json}; !left.empty();) {
    Json& value = *left.back();
    left.pop_back();
    if (value.is_string()) value = Printable(value.get_ref<const std::string&>());
    if (!value.is_structured()) continue;
    for (Json& part : value) left.push_back(&part);
  }
  return JsonResponse(json);
}

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

Response JsonResponse(const Json& json) { return {.type = "application/json", .body = Dump(json)}; }

}  // namespace ferry::http
