// ferry jobs and ferry cancel: who has a server's devices, and who waits for them.

#include "absl/strings/str_format.h"
#include "client/cli/commands.h"
#include "client/cli/options.h"
#include "client/fleet_json.h"
#include "common/text.h"
#include "rpc/connection.h"

namespace ferry::cli {

void JobsCommand(const Flags& flags, Console& console) {
  const auto list = RequireServer(flags, console)
                        ->connection()
                        ->Call<proto::JobList>("DeviceService/ListJobs", proto::Signal());
  if (flags.json) return console.Result(JobsJson(list));
  Table table = {{"JOB", "DEVICE", "USER", "KIND", "MODEL", "STATE", "FOR"}};
  for (const proto::Job& job : list.jobs()) {
    const absl::Duration age =
        absl::Trunc(absl::Nanoseconds(job.age_ns()), absl::Milliseconds(100));
    table.push_back(
        {job.id(), job.device(), job.user(), job.kind(), job.model(),
         job.place() == 0 ? "running" : absl::StrFormat("waiting, place %d", job.place()),
         absl::FormatDuration(age)});
  }
  console.Result(FormatTable(table));
}

void CancelCommand(const Flags& flags, Console& console) {
  const auto server = RequireServer(flags, console)->connection();
  for (const std::string& job : flags.ids) {
    proto::CancelJobRequest request;
    request.set_id(Printable(job));
    server->Call("DeviceService/CancelJob", request);
    console.Result("cancelled " + request.id() + "\n");
  }
}

}  // namespace ferry::cli
