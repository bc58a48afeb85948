#include "client/cli/options.h"

#include <filesystem>

#include "absl/strings/str_join.h"
#include "client/cli/calibrate.h"
#include "client/cli/interrupt.h"
#include "common/status.h"
#include "common/text.h"

namespace ferry::cli {
namespace {

absl::Duration Limit(double seconds) {
  return seconds > 0 ? absl::Seconds(seconds) : absl::InfiniteDuration();
}

auto TransferProgress(Console& console, const char* activity) {
  return [&console, activity](int64_t sent, int64_t total) {
    console.Progress(
        absl::StrFormat("%s: %s of %s", activity, FormatBytes(sent), FormatBytes(total)), sent,
        total);
  };
}

auto QueueNotes(Console& console) {
  return [&console](const QueuePlace& place) {
    if (place.place == 0) return;
    const int64_t unnamed = place.place - std::ssize(place.ahead);
    console.Note(absl::StrFormat("job %s is waiting at place %d, behind %s%s", place.job,
                                 place.place, absl::StrJoin(place.ahead, ", "),
                                 unnamed > 0 ? absl::StrFormat(" and %d more", unnamed) : ""));
  };
}

}  // namespace

decltype(CompileOptions::on_progress) CompileProgress(Console& console) {
  return [&console](const std::string& stage, int done, int total) {
    StopIfInterrupted();
    const std::string count = total > 1 ? absl::StrFormat(" (%d of %d)", done, total) : "";
    console.Progress("compiling: " + stage + count, done, total);
  };
}

CompileOptions CompileOptionsOf(const Flags& flags, Console& console) {
  CheckCalibrationFlags(flags);
  return {.precision = OrThrow(ParsePrecision(flags.precision)),
          .dims = ParseDims(flags.dims),
          .taps = flags.taps,
          .dump_directory = flags.dump,
          .on_progress = CompileProgress(console)};
}

SessionOptions SessionOptionsOf(const Flags& flags, Console& console) {
  CheckCalibrationFlags(flags);
  return {
      .dims = ParseDims(flags.dims),
      .precision = flags.precision,
      .taps = flags.taps,
      .exact_shapes = true,
      .load = {.threads = flags.threads,
               .on_upload = TransferProgress(console, "uploading"),
               .title = Printable(std::filesystem::path(flags.models.front()).filename().string())},
      .call = {.timeout = Limit(flags.timeout),
               .queue_timeout = Limit(flags.queue_timeout),
               .cancelled = Interrupted,
               .on_queue = QueueNotes(console)},
      .on_compile = CompileProgress(console)};
}

Format FormatOf(const Flags& flags) {
  return flags.json ? Format::kJson : ParseFormat(flags.format);
}

Login LoginOf(const Flags& flags, Console& console) {
  Login login = flags.login;
  login.hooks = {.cancelled = Interrupted,
                 .on_copy = TransferProgress(console, "copying the agent")};
  return login;
}

std::unique_ptr<Server> RequireServer(const Flags& flags, Console& console) {
  if (flags.login.address.empty())
    Fail("this command needs a server; pass --server, or set FERRY_SERVER");
  return OrThrow(OpenFleet(LoginOf(flags, console)));
}

void StopIfInterrupted() {
  if (Interrupted()) throw Error(absl::StatusCode::kCancelled, "cancelled");
}

}  // namespace ferry::cli
