// ferry models: what a hub serves, and how each replica is.

#include "client/cli/commands.h"
#include "client/cli/options.h"
#include "client/serving/json.h"
#include "client/serving/publish.h"
#include "common/text.h"

namespace ferry::cli {

void ModelsCommand(const Flags& flags, Console& console) {
  const auto list = RequireHub(*RequireServer(flags, console))
                        ->Call<proto::ModelList>("ModelService/ListModels", proto::Signal());
  if (flags.json) return console.Result(ModelsJson(list));
  Table table = {{"MODEL", "VERSION", "DEVICE", "ANSWERED", "STATE"}};
  for (const proto::ServedModel& model : list.models()) {
    const std::string& name = model.version().name();
    const std::string version = std::to_string(model.version().version());
    if (!model.trouble().empty()) console.Warning("model " + name + ": " + model.trouble());
    if (model.replicas().empty())
      table.push_back({name, version, "-", "0", "no device has joined"});
    for (const proto::ReplicaInfo& replica : model.replicas()) {
      table.push_back(
          {name, version, replica.device(), std::to_string(replica.requests()),
           replica.state() + (replica.reason().empty() ? "" : ": " + replica.reason())});
    }
  }
  console.Result(FormatTable(table));
}

}  // namespace ferry::cli
