// --join-all: a membership for each address of a name, as hubs come and go behind it.

#pragma once

#include <list>
#include <map>
#include <string>
#include <thread>

#include "device_agents/agent/membership.h"

namespace ferry {

class HubFinder {
 public:
  // As a Membership, but the address has the name to look up.
  HubFinder(Agent& agent, Membership::Options options);

 private:
  void LookUp();

  Agent& agent_;
  const Membership::Options options_;
  // Only for thread_. The second has those of the addresses that the name had last.
  std::list<Membership> memberships_;
  std::map<std::string, Membership*> current_;
  std::jthread thread_;
};

}  // namespace ferry
