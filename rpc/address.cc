#include "rpc/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "common/status.h"

namespace ferry {
namespace {

constexpr int kMaxPort = 65535;
// The first byte of every IPv4 loopback address.
constexpr int kLoopbackNetwork = 127;

bool IsIpv6(const Address& address) { return address.host.find(':') != std::string::npos; }

bool IsHostCharacter(char c) {
  return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' || c == ':' || c == '%';
}

}  // namespace

Address ParseAddress(const std::string& text) {
  const size_t colon = text.rfind(':');
  Address address{.host = text.substr(0, colon)};
  const bool bracketed = address.host.starts_with('[') && address.host.ends_with(']');
  if (bracketed) address.host = address.host.substr(1, address.host.size() - 2);
  const std::string port = colon == std::string::npos ? "" : text.substr(colon + 1);

  if (address.host.empty() || !std::ranges::all_of(address.host, IsHostCharacter) ||
      bracketed != IsIpv6(address) || !std::ranges::all_of(port, absl::ascii_isdigit) ||
      !absl::SimpleAtoi(port, &address.port) || address.port > kMaxPort) {
    Fail("\"%s\" is not an address; write HOST:PORT, such as 127.0.0.1:7070 or [::1]:7070", text);
  }
  return address;
}

std::string ToString(const Address& address) {
  return IsIpv6(address) ? absl::StrFormat("[%s]:%d", address.host, address.port)
                         : absl::StrFormat("%s:%d", address.host, address.port);
}

std::vector<Address> Resolve(const Address& address) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), nullptr, &hints, &first); error != 0) {
    Fail("cannot find the host \"%s\": %s", address.host, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, &freeaddrinfo);

  std::vector<Address> found;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> host{};
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, host.data(), host.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0) {
      found.push_back({host.data(), address.port});
    }
  }
  if (found.empty()) Fail("the host \"%s\" has no IP address", address.host);
  std::ranges::stable_sort(found, {}, IsIpv6);
  return found;
}

bool IsLoopback(const Address& numeric) {
  std::array<unsigned char, sizeof(in_addr)> v4{};
  if (inet_pton(AF_INET, numeric.host.c_str(), v4.data()) == 1) return v4[0] == kLoopbackNetwork;
  in6_addr v6{};
  if (inet_pton(AF_INET6, numeric.host.c_str(), &v6) != 1) return false;
  return IN6_IS_ADDR_LOOPBACK(&v6) ||
         (IN6_IS_ADDR_V4MAPPED(&v6) && v6.s6_addr[sizeof(v6) - v4.size()] == kLoopbackNetwork);
}

bool IsThisMachine(const std::string& text) {
  const auto resolved = Catch([&] { return Resolve(ParseAddress(text)); });
  return resolved.ok() && std::ranges::all_of(*resolved, IsLoopback);
}

}  // namespace ferry
