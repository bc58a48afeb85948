# The HTTP side of ferry-server.

pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
find_package(nlohmann_json CONFIG REQUIRED)

# Each is served as /static/NAME, but for index.html.
set(web_files
  compare.js dom.js fleet.js format.js history.js hub.js icon.svg index.html live.js main.js
  models.js plot.js profiles.js roofline.js style.css trend.js)
foreach(file IN LISTS web_files)
  string(MAKE_C_IDENTIFIER web_${file} name)
  ferry_embed(ferry_${name} ${name} web/${file})
  target_link_libraries(ferry-server PRIVATE ferry_${name})
  string(APPEND declarations "std::string_view ${name}();\n")
  string(APPEND entries "{\"${file}\", ${name}()},\n")
endforeach()
file(CONFIGURE OUTPUT web_files.cc CONTENT [[
#include "server/http/web_files.h"
namespace ferry {
${declarations}
std::vector<http::WebFile> http::WebFiles() { return {${entries}}; }
}
]])
ferry_embed(ferry_sign_in_html SignInHtml sign_in.html)

# Apart from the rest, as httplib's header needs its own definitions.
ferry_library(ferry_http_port
  SOURCES connection.cc conversation.cc port.cc probe.cc tls_context.cc
  PUBLIC ferry_rpc
  PRIVATE ferry_runtime OpenSSL::SSL PkgConfig::httplib)

ferry_library(ferry_http_bodies
  SOURCES infer_request.cc infer_response.cc json.cc
  PUBLIC ferry_rpc_serving nlohmann_json::nlohmann_json)

target_sources(ferry-server PRIVATE
  api.cc inference.cc metrics.cc router.cc routes.cc sign_in.cc
  ${CMAKE_CURRENT_BINARY_DIR}/web_files.cc)
target_link_libraries(ferry-server PRIVATE
  ferry_http_bodies ferry_http_port ferry_sign_in_html PkgConfig::prometheus)
