// Network addresses as users write them. Functions here throw Error.

#pragma once

#include <string>
#include <vector>

namespace ferry {

struct Address {
  // A name or a numeric address, without brackets.
  std::string host;
  int port = 0;
};

// Reads "HOST:PORT", with an IPv6 address in brackets.
Address ParseAddress(const std::string& text);
std::string ToString(const Address& address);

// The numeric addresses that the host stands for, IPv4 first. There is at least one.
std::vector<Address> Resolve(const Address& address);

// Whether a numeric address can be reached from this machine alone.
bool IsLoopback(const Address& numeric);
// Whether "HOST:PORT" is known to stand for such addresses only.
bool IsThisMachine(const std::string& text);

}  // namespace ferry
