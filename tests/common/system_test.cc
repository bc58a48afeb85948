// Files, module files, and what the machine says of itself.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "common/file.h"
#include "common/hash.h"
#include "common/host_limits.h"
#include "common/module_file.h"
#include "common/temporary_folder.h"
#include "tests/common/errors.h"

namespace ferry {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;

std::string Read(const std::string& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

void Write(const fs::path& path, const std::string& contents) {
  fs::create_directories(path.parent_path());
  std::ofstream(path) << contents;
}

int64_t FileCount(const TemporaryFolder& folder) {
  return std::distance(fs::directory_iterator(folder.path()), {});
}

TEST(MapFile, GivesAlignedContentsThatSurviveDroppingPages) {
  const TemporaryFolder folder;
  for (const size_t size : {0, 1, 4096, 70'001}) {
    const std::string contents(size, 'q');
    Write(folder / "f", contents);
    for (const Bytes& bytes : {OrThrow(MapFile(folder / "f")), Bytes::CopyOf(contents)}) {
      bytes.Slice(size / 3, size / 2).DropPages();
      EXPECT_TRUE(bytes.view() == contents) << size;
      EXPECT_EQ(reinterpret_cast<uintptr_t>(bytes.data()) % 64, 0);
    }
  }
}

TEST(MapFile, ErrorsNameTheFileAndTheCause) {
  const TemporaryFolder folder;
  ExpectError(MapFile(folder / "absent"), StatusCode::kNotFound,
              {folder / "absent", "No such file"});
  ExpectError(MapFile(folder.path()), StatusCode::kInvalidArgument, {"Is a directory"});
}

TEST(MapFileDeathTest, SaysWhenPermissionIsDenied) {
  const TemporaryFolder folder;
  Write(folder / "secret", "x");
  fs::permissions(folder / "secret", fs::perms::none);
  const auto read_as_a_user = [&] {
    // Root may read anything.
    if (geteuid() == 0 && seteuid(65534) != 0) _exit(1);
    std::cerr << MapFile(folder / "secret").status();
    _exit(0);
  };
  EXPECT_EXIT(read_as_a_user(), testing::ExitedWithCode(0),
              "INVALID_ARGUMENT: cannot read .*secret.*Permission denied");
}

TEST(Files, PassThroughAPipeWithoutReplacingIt) {
  const TemporaryFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  const std::string contents(200'003, 'p');
  const std::jthread writer([&] { EXPECT_TRUE(WriteFile(folder / "pipe", contents).ok()); });
  EXPECT_TRUE(OrThrow(MapFile(folder / "pipe")).view() == contents);
  EXPECT_TRUE(fs::is_fifo(folder / "pipe"));
}

TEST(AtomicFile, ChangesNothingUntilCommitted) {
  const TemporaryFolder folder;
  Write(folder / "f", "old");
  fs::permissions(folder / "f", fs::perms::owner_all);
  OrThrow(OrThrow(AtomicFile::Create(folder / "f")).Write("abandoned"));
  AtomicFile file = OrThrow(AtomicFile::Create(folder / "f"));
  OrThrow(file.Write("ne"));
  OrThrow(file.Write("w"));
  EXPECT_EQ(Read(folder / "f"), "old");
  OrThrow(file.Commit());
  EXPECT_EQ(Read(folder / "f"), "new");
  EXPECT_EQ(fs::status(folder / "f").permissions(), fs::perms::owner_all);
  EXPECT_EQ(FileCount(folder), 1);
}

TEST(AtomicFile, WritesThroughALink) {
  const TemporaryFolder folder;
  fs::create_symlink("real", folder / "link");
  OrThrow(WriteFile(folder / "link", "through"));
  EXPECT_EQ(Read(folder / "real"), "through");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
}

TEST(AtomicFile, RefusesABadPathAtOnce) {
  const TemporaryFolder folder;
  fs::create_symlink("loop", folder / "loop");
  ExpectError(AtomicFile::Create(folder / "no/f"), StatusCode::kNotFound, {folder / "no/f"});
  ExpectError(AtomicFile::Create(""), StatusCode::kNotFound, {"cannot write"});
  ExpectError(AtomicFile::Create(folder.path()), StatusCode::kInvalidArgument, {"Is a directory"});
  ExpectError(AtomicFile::Create(folder / "loop"), StatusCode::kInvalidArgument, {"links"});
}

TEST(AtomicFileDeathTest, AFailedWriteLeavesNothing) {
  const TemporaryFolder folder;
  const auto write_past_the_limit = [&] {
    const rlimit limit{1000, 1000};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, SIG_IGN);
    std::cerr << WriteFile(folder / "f", std::string(5000, 'x'));
    _exit(0);
  };
  EXPECT_EXIT(write_past_the_limit(), testing::ExitedWithCode(0), "RESOURCE_EXHAUSTED.*too large");
  EXPECT_EQ(FileCount(folder), 0);
}

Module SmallModule() {
  Module module;
  module.manifest.add_inputs()->set_name("x");
  for (const std::string& blob : {std::string("code"), std::string(), std::string(65, 'w')}) {
    module.blobs.push_back(Bytes::CopyOf(blob));
    proto::BlobInfo& info = *module.manifest.add_blobs();
    info.set_hash(Sha256(blob));
    info.set_bytes(blob.size());
  }
  return module;
}

std::string FileOf(const Module& module) {
  const TemporaryFolder folder;
  OrThrow(SaveModule(module, folder / "m.ferry"));
  return Read(folder / "m.ferry");
}

TEST(ModuleFile, HasTheDocumentedBytes) {
  Module module{.blobs = {Bytes::CopyOf("hi")}};
  module.manifest.add_blobs()->set_bytes(2);
  const std::string start(
      "\x89"
      "FERRY\r\n"
      "\1\0\0\0"
      "\4\0\0\0"
      "\xff\x0b\x2e\x3f\xc8\x01\x24\x9f"
      "\x2a\2\x10\2",
      28);
  EXPECT_EQ(FileOf(module), start + std::string(36, '\0') + "hi");
}

TEST(ModuleFile, ParsesInPlaceAndSavesTheSameBytes) {
  const Bytes file = Bytes::CopyOf(FileOf(SmallModule()));
  EXPECT_TRUE(LooksLikeModule(file));
  const Module module = OrThrow(ParseModule(file));
  EXPECT_EQ(module.manifest.inputs(0).name(), "x");
  EXPECT_TRUE(VerifyBlobs(module).ok());
  EXPECT_EQ(module.blobs.at(2).data() + 65, file.data() + file.size());
  EXPECT_EQ(FileOf(module), file.view());
}

TEST(ModuleFile, AlignsTheBlobsOfMisalignedContents) {
  const std::string file = FileOf(SmallModule());
  const Module module = OrThrow(ParseModule(Bytes::CopyOf("-" + file).Slice(1, file.size())));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(module.blobs.at(0).data()) % 64, 0);
  EXPECT_EQ(module.blobs[0].view(), "code");
}

TEST(ModuleFile, RefusesEveryTruncationAndAnyExtension) {
  const std::string file = FileOf(SmallModule());
  for (size_t size = 0; size < file.size(); ++size) {
    ExpectError(ParseModule(Bytes::CopyOf(file.substr(0, size))), StatusCode::kInvalidArgument,
                {size < 8 ? "not a TensorFerry module" : "truncated"});
  }
  ExpectError(ParseModule(Bytes::CopyOf(file + "x")), StatusCode::kInvalidArgument, {"stray"});
}

TEST(ModuleFile, NoticesEveryFlippedBit) {
  const std::string file = FileOf(SmallModule());
  for (size_t bit = 0; bit < 8 * file.size(); ++bit) {
    std::string damaged = file;
    damaged[bit / 8] ^= 1 << (bit % 8);
    const absl::StatusOr<Module> module = ParseModule(Bytes::CopyOf(damaged));
    EXPECT_FALSE(module.ok() && VerifyBlobs(*module).ok()) << bit;
  }
}

TEST(ModuleFile, ANewerFormatNamesBothVersions) {
  std::string file = FileOf(SmallModule());
  file[8] = 7;
  ExpectError(ParseModule(Bytes::CopyOf(file)), StatusCode::kUnimplemented,
              {"version 7", "version 1", "upgrade TensorFerry here"});
}

TEST(ModuleFile, DoesNotSaveBlobsThatDisagreeWithTheManifest) {
  const TemporaryFolder folder;
  Module module = SmallModule();
  module.blobs[0] = Bytes::CopyOf("longer code");
  ExpectError(SaveModule(module, folder / "m"), StatusCode::kInvalidArgument, {"blob 0"});
  EXPECT_EQ(FileCount(folder), 0);
}

TEST(HostLimits, AnAncestorsLimitsBindInVersion2Cgroups) {
  const TemporaryFolder root;
  EXPECT_FALSE(AvailableMemory(root.path()));
  Write(root / "proc/meminfo", "MemTotal: 900 kB\nMemAvailable: 500 kB\n");
  Write(root / "proc/self/cgroup", "0::/a/b\n");
  Write(root / "sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  Write(root / "sys/fs/cgroup/a/b/memory.max", "max\n");
  EXPECT_EQ(UsableCores(8, root.path()), 8);
  EXPECT_EQ(AvailableMemory(root.path()), 512'000);

  Write(root / "sys/fs/cgroup/a/cpu.max", "50000 100000\n");
  Write(root / "sys/fs/cgroup/a/memory.max", "9000\n");
  Write(root / "sys/fs/cgroup/a/memory.current", "5000\n");
  Write(root / "sys/fs/cgroup/a/memory.stat", "anon 4000\ninactive_file 700\nactive_file 300\n");
  EXPECT_EQ(UsableCores(8, root.path()), 1);
  EXPECT_EQ(AvailableMemory(root.path()), 5000);
}

TEST(HostLimits, ReadsAContainersVersion1Cgroups) {
  const TemporaryFolder root;
  Write(root / "proc/meminfo", "MemAvailable: 500 kB\n");
  Write(root / "proc/self/cgroup", "4:memory:/hidden\n1:cpu,cpuacct:/hidden\n");
  Write(root / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
  Write(root / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  Write(root / "sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
  Write(root / "sys/fs/cgroup/memory/memory.usage_in_bytes", "2000\n");
  EXPECT_EQ(UsableCores(8, root.path()), 1);
  EXPECT_EQ(AvailableMemory(root.path()), 7000);
}

TEST(HostLimits, SkipsInstructionCaches) {
  const TemporaryFolder root;
  const std::string caches = root / "sys/devices/system/cpu/cpu0/cache/";
  for (const auto& [index, type, size] :
       {std::tuple("index0", "Instruction", "64K"), {"index1", "Data", "48K"}}) {
    Write(caches + index + "/level", "1\n");
    Write(caches + index + "/type", type);
    Write(caches + index + "/size", size);
  }
  EXPECT_EQ(DataCacheBytes(0, 1, root.path()), 48 * 1024);
  EXPECT_FALSE(DataCacheBytes(0, 2, root.path()));
}

}  // namespace
}  // namespace ferry
