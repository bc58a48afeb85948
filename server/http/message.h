// HTTP's requests and responses, with the library that parses them out of sight.

#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace ferry::http {

using Fields = std::map<std::string, std::string>;

// Empty if there is none of that name.
inline std::string ValueOf(const Fields& fields, const std::string& name) {
  const auto field = fields.find(name);
  return field == fields.end() ? "" : field->second;
}

struct Request {
  // HEAD comes as GET.
  std::string method;
  std::string path;
  Fields query;
  // By their names in lower case.
  Fields headers;
  // It came over TLS.
  bool secure = false;
  // Only for a POST, and at most once. Nothing of the body is read until then, so a caller who is
  // refused costs no memory. Throws Refusal.
  std::function<std::string(size_t max_bytes)> read_body;
};

struct Response {
  int status = 200;
  std::string type = "text/plain; charset=utf-8";
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
  // Kept until the response has been written.
  std::shared_ptr<void> held;
};

// For a status that no code of Error stands for.
class Refusal : public std::runtime_error {
 public:
  Refusal(int status, const std::string& message) : std::runtime_error(message), status_(status) {}

  int status() const { return status_; }

 private:
  int status_;
};

// What a port serves. Both are called from several threads, and neither throws.
class Site {
 public:
  virtual ~Site() = default;

  virtual Response Answer(const Request& request) = 0;
  // For what could not be read as a request.
  virtual Response Refuse(const Refusal& why) = 0;
};

// The fields of a form, as a browser posts them.
Fields ParseForm(const std::string& body);

}  // namespace ferry::http
