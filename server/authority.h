// A small certificate authority for one lab. All is in PEM form. Functions here throw Error.

#pragma once

#include <string>
#include <vector>

namespace ferry {

struct KeyPair {
  std::string cert;
  std::string key;
};

std::string MakePrivateKey();
KeyPair MakeAuthority();

// For a server that clients reach by any of `hosts`, which are names or IP addresses.
std::string SignServer(const KeyPair& authority, const std::string& key,
                       const std::vector<std::string>& hosts, int days);
std::string SignClient(const KeyPair& authority, const std::string& key, const std::string& name,
                       int days);

// What SignServer() was given.
std::vector<std::string> HostsOf(const std::string& cert);

}  // namespace ferry
