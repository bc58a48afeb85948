#include "client/tune/records.h"

#include <fcntl.h>
#include <sys/file.h>

#include "absl/strings/str_join.h"
#include "client/json_text.h"
#include "common/cache_root.h"
#include "common/file.h"
#include "common/hash.h"
#include "common/status.h"
#include "common/version.h"
#include "device_agents/cpu/cpu_device.h"

namespace ferry {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFormat = "ferry-tuning";
constexpr int kVersion = 1;
constexpr size_t kKindDigits = 16;
constexpr size_t kMaxFileBytes = 64 << 20;
constexpr int kMaxDepth = 8;

// Empty with no home.
fs::path Folder() { return CacheRoot().empty() ? fs::path() : CacheRoot() / "tuning"; }
fs::path FileOf(const std::string& kind) { return Folder() / (kind + ".json"); }

TuningRecords Parse(const Json& json) {
  if (json.at("format") != kFormat) Fail("it holds no tuning records");
  if (const int version = json.at("version"); version > kVersion) {
    Fail(
        "its records have version %d, from TensorFerry %s, but TensorFerry %s reads versions up to "
        "%d; upgrade this program",
        version, json.value("release", "?"), Version(), kVersion);
  }
  TuningRecords records = {json.at("kind"), json.at("device"), json.at("target"),
                           json.at("threads")};
  // It names a file.
  if (records.kind.size() != kKindDigits ||
      records.kind.find_first_not_of("0123456789abcdef") != std::string::npos) {
    Fail("its \"kind\" is not one that `ferry tune` wrote");
  }
  const auto config = [](const Json& text) { return ParseConfig(text.get<std::string>()); };
  for (const Json& entry : json.at("contractions")) {
    TuningRecord record = {config(entry.at("config")), config(entry.at("best")), entry.at("speed")};
    for (const Json& text : entry.at("tried")) record.tried.insert(config(text));
    records.contractions[entry.at("key")] = record;
  }
  return records;
}

std::map<std::string, std::string> ConfigsIn(const fs::path& file) {
  std::error_code ignored;
  if (Folder().empty() || !fs::exists(file, ignored)) return {};
  return Catch([&] { return ReadTuningFile(file); }).value_or(TuningRecords()).Configs();
}

}  // namespace

std::map<std::string, std::string> TuningRecords::Configs() const {
  std::map<std::string, std::string> configs;
  for (const auto& [key, record] : contractions) {
    if (record.config != Config()) configs[key] = ToString(record.config);
  }
  return configs;
}

std::string KindOf(const proto::DeviceInfo& device) {
  const proto::CpuDescription& cpu = device.cpu();
  return Sha256(absl::StrFormat("%s\n%s\n%s\n%s\n%d %d %s\n%s", device.kind(), device.name(),
                                device.target(), absl::StrJoin(cpu.features(), ","), cpu.l1_bytes(),
                                cpu.l2_bytes(), cpu.emulator(), device.gpu().driver()))
      .substr(0, kKindDigits);
}

std::string TuningJson(const TuningRecords& records) {
  const auto text = [](const Config& config) { return ToString(config); };
  const auto entry = [&](const std::pair<const std::string, TuningRecord>& each) -> Json {
    return {{"key", each.first},
            {"config", text(each.second.config)},
            {"best", text(each.second.best)},
            {"speed", each.second.speed},
            {"tried", Array(each.second.tried, text)}};
  };
  return Dump({{"format", kFormat},
               {"version", kVersion},
               {"release", Version()},
               {"kind", records.kind},
               {"device", records.device},
               {"target", records.target},
               {"threads", records.threads},
               {"contractions", Array(records.contractions, entry)}});
}

TuningRecords ReadTuningFile(const fs::path& file) {
  const Bytes contents = OrThrow(MapFile(file));
  try {
    if (contents.size() > kMaxFileBytes)
      Fail("it is over the limit of %d MiB", kMaxFileBytes >> 20);
    const auto limit_depth = [](int depth, Json::parse_event_t, Json&) {
      if (depth > kMaxDepth) Fail("it holds no tuning records");
      return true;
    };
    return Parse(Json::parse(contents.view(), limit_depth));
  } catch (const Error& error) {
    Fail("%s: %s", file.string(), error.what());
  } catch (const Json::exception&) {
    Fail(
        "%s is damaged, or holds no tuning records; export it again, or start afresh with `ferry "
        "tune --reset`",
        file.string());
  }
}

TuningRecords LoadTuning(const proto::DeviceInfo& device) {
  if (Folder().empty())
    Fail("there is no home folder to keep tuning records in; set FERRY_CACHE_DIR");
  std::error_code ignored;
  if (fs::exists(FileOf(KindOf(device)), ignored)) return ReadTuningFile(FileOf(KindOf(device)));
  return {KindOf(device), device.name(), OrThrow(TargetFor(device)).name};
}

void SaveTuning(const TuningRecords& records) {
  if (Folder().empty())
    Fail("there is no home folder to keep tuning records in; set FERRY_CACHE_DIR");
  std::error_code ignored;
  fs::create_directories(Folder(), ignored);
  // Others may be tuning other models.
  const FileDescriptor folder(open(Folder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid()) OrThrow(SystemError(errno, "cannot use " + Folder().string()));
  flock(folder.get(), LOCK_EX);
  TuningRecords all = records;
  const fs::path file = FileOf(records.kind);
  if (fs::exists(file, ignored)) all.contractions.merge(ReadTuningFile(file).contractions);
  OrThrow(WriteFile(file, TuningJson(all)));
}

void ForgetTuning(const proto::DeviceInfo& device) {
  std::error_code error;
  if (!Folder().empty()) fs::remove(FileOf(KindOf(device)), error);
  if (error)
    OrThrow(SystemError(error.value(), "cannot remove " + FileOf(KindOf(device)).string()));
}

Target TunedTarget(const proto::DeviceInfo& device) {
  Target target = OrThrow(TargetFor(device));
  target.tuning = ConfigsIn(FileOf(KindOf(device)));
  return target;
}

Target TunedTarget(const std::string& name) {
  if (name == "host") return TunedTarget(MakeCpuDevice("local", {}, {})->info());
  Target target = OrThrow(ParseTarget(name));
  if (target.name.find(':') == std::string::npos || Folder().empty()) return target;
  std::error_code error;
  fs::file_time_type newest = fs::file_time_type::min();
  for (fs::directory_iterator file(Folder(), error), end; file != end; file.increment(error)) {
    const absl::StatusOr<TuningRecords> records =
        Catch([&] { return ReadTuningFile(file->path()); });
    if (!records.ok() || records->target != target.name || file->last_write_time(error) < newest)
      continue;
    newest = file->last_write_time(error);
    target.tuning = records->Configs();
  }
  return target;
}

}  // namespace ferry
