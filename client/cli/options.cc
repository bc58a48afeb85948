#include "client/cli/options.h"

#include <filesystem>

#include "absl/strings/numbers.h"
#include "client/cli/interrupt.h"
#include "client/cli/text.h"
#include "common/file.h"
#include "common/status.h"

namespace ferry::cli {
namespace {

absl::Duration Limit(double seconds) {
  return seconds > 0 ? absl::Seconds(seconds) : absl::InfiniteDuration();
}

auto CompileProgress(Console& console) {
  return [&console](const std::string& stage, int done, int total) {
    StopIfInterrupted();
    const std::string count = total > 1 ? absl::StrFormat(" (%d of %d)", done, total) : "";
    console.Progress("compiling: " + stage + count, done, total);
  };
}

}  // namespace

SymbolValues ParseDims(const Flags& flags) {
  SymbolValues dims;
  for (const std::string& flag : flags.dims) {
    const size_t equals = flag.rfind('=');
    int64_t size = 0;
    if (equals == std::string::npos || !absl::SimpleAtoi(flag.substr(equals + 1), &size) ||
        size < 0) {
      Fail("--dim takes NAME=N, where N is a whole number, 0 or more; \"%s\" is not that", flag);
    }
    const std::string name = flag.substr(0, equals);
    if (dims.try_emplace(name, size).first->second != size) {
      Fail("--dim gives dimension \"%s\" two sizes, %d and %d", name, dims[name], size);
    }
  }
  return dims;
}

CompileOptions CompileOptionsOf(const Flags& flags, Console& console) {
  return {.precision = OrThrow(ParsePrecision(flags.precision)),
          .dims = ParseDims(flags),
          .dump_directory = flags.dump,
          .on_progress = CompileProgress(console)};
}

SessionOptions SessionOptionsOf(const Flags& flags, Console& console) {
  const auto on_upload = [&console](int64_t sent, int64_t total) {
    console.Progress(absl::StrFormat("uploading: %s of %s", FormatBytes(sent), FormatBytes(total)),
                     sent, total);
  };
  return {.dims = ParseDims(flags),
          .precision = flags.precision,
          .exact_shapes = true,
          .load = {.threads = flags.threads, .on_upload = on_upload},
          .call = {.timeout = Limit(flags.timeout),
                   .queue_timeout = Limit(flags.queue_timeout),
                   .cancelled = Interrupted},
          .on_compile = CompileProgress(console)};
}

void CheckOutput(const std::string& path, const std::string& model) {
  std::error_code ignored;
  if (std::filesystem::equivalent(path, model, ignored)) {
    Fail("the output %s is the model itself; name another file", path);
  }
  // Opening and closing a pipe would tell its reader that there is nothing to come.
  if (!std::filesystem::is_fifo(path, ignored)) OrThrow(AtomicFile::Create(path));
}

void StopIfInterrupted() {
  if (Interrupted()) throw Error(absl::StatusCode::kCancelled, "cancelled");
}

}  // namespace ferry::cli
