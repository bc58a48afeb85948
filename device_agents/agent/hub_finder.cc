#include "device_agents/agent/hub_finder.h"

#include <set>
#include <utility>

#include "common/status.h"
#include "rpc/address.h"

namespace ferry {
namespace {

constexpr absl::Duration kInterval = absl::Seconds(2);

}  // namespace

HubFinder::HubFinder(Agent& agent, Membership::Options options)
    : agent_(agent), options_(std::move(options)), thread_([this](const std::stop_token& stop) {
        absl::Status logged;
        do {
          const absl::Status status = Catch([&] { LookUp(); });
          if (std::exchange(logged, status) != status && !status.ok()) {
            Log(absl::StrFormat("warning: %s (the agent keeps trying)", status.message()));
          }
        } while (Sleep(kInterval, stop));
      }) {}

void HubFinder::LookUp() {
  const Address name = ParseAddress(options_.address);
  std::set<std::string> addresses;
  for (const Address& address : Resolve(name)) addresses.insert(ToString(address));

  memberships_.remove_if([&](const Membership& membership) {
    if (!membership.has_ended()) return false;
    std::erase_if(current_, [&](const auto& entry) { return entry.second == &membership; });
    return true;
  });
  std::erase_if(current_, [&](const auto& entry) {
    if (!addresses.contains(entry.first)) entry.second->LetLapse();
    return !addresses.contains(entry.first);
  });
  for (const std::string& address : addresses) {
    if (current_.contains(address)) continue;
    Membership::Options options = options_;
    options.address = address;
    options.tls_name = name.host;
    // The hub may be joined already, by another of its addresses or by one that lapses.
    options.on_refusal = [&refuse = options_.on_refusal](const absl::Status& why) {
      absl::IsAlreadyExists(why) ? Log("warning: " + std::string(why.message())) : refuse(why);
    };
    current_[address] = &memberships_.emplace_back(agent_, std::move(options));
  }
}

}  // namespace ferry
