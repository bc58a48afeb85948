#include "rpc/blob_cache.h"

#include <gmock/gmock.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "common/hash.h"
#include "common/status.h"
#include "common/temporary_folder.h"
#include "tests/common/errors.h"

namespace ferry {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

proto::BlobInfo Info(const std::string& hash, uint64_t bytes) {
  proto::BlobInfo info;
  info.set_hash(hash);
  info.set_bytes(bytes);
  return info;
}

proto::BlobInfo Info(const std::string& contents) {
  return Info(Sha256(contents), contents.size());
}

class BlobCacheTest : public testing::Test {
 protected:
  static constexpr int64_t kCapacity = 10;

  void Restart(int64_t capacity = kCapacity) { cache_.emplace(dir_.path(), capacity); }
  void SetUp() override { Restart(); }

  std::unique_ptr<BlobCache::Lease> Reserve(const std::vector<proto::BlobInfo>& blobs) {
    return cache_->Reserve(blobs, [] {});
  }
  absl::Status Refusal(const std::vector<proto::BlobInfo>& blobs) {
    return Catch([&] { Reserve(blobs); });
  }

  // Stores the blob if it is missing.
  std::unique_ptr<BlobCache::Lease> Use(const std::string& contents) {
    auto lease = Reserve({Info(contents)});
    if (!lease->missing().empty()) {
      lease->Store(Info(contents), [&]() -> std::string_view { return contents; });
    }
    return lease;
  }

  fs::path Folder() const { return dir_ / "blobs-0"; }
  std::vector<std::string> OnDisk() const {
    std::vector<std::string> contents;
    for (const auto& file : fs::directory_iterator(Folder())) {
      contents.emplace_back(OrThrow(MapFile(file.path())).view());
    }
    return contents;
  }

  TemporaryFolder dir_;
  std::optional<BlobCache> cache_;
};

TEST_F(BlobCacheTest, AsksOnceForEachBlobThatItLacks) {
  Use("aaa");
  EXPECT_THAT(Reserve({Info("bb"), Info("aaa"), Info("bb"), Info("c")})->missing(),
              ElementsAre(0, 3));
  EXPECT_EQ(OrThrow(MapFile(Use("aaa")->Open(Info("aaa")), "blob")).view(), "aaa");
}

TEST_F(BlobCacheTest, GivesReadOnlyDescriptors) {
  EXPECT_FALSE(WriteAll(Use("aaa")->Open(Info("aaa")), "b", "blob").ok());
}

TEST_F(BlobCacheTest, EvictsTheLeastRecentlyUsedAndNoMore) {
  for (const char* contents : {"aaa", "bbb", "ccc", "aaa", "dddd"}) Use(contents);
  EXPECT_THAT(OnDisk(), UnorderedElementsAre("aaa", "ccc", "dddd"));
}

TEST_F(BlobCacheTest, KeepsBlobsAndTheirOrderOverARestart) {
  for (const char* contents : {"aaa", "bbb", "ccc", "aaa"}) Use(contents);
  std::ofstream(Folder() / "half-written") << "x";
  Restart(/*capacity=*/7);
  EXPECT_THAT(OnDisk(), UnorderedElementsAre("aaa", "ccc"));
  EXPECT_THAT(Reserve({Info("aaa"), Info("ccc")})->missing(), IsEmpty());
}

TEST_F(BlobCacheTest, NeverEvictsABlobInUse) {
  auto oldest = Use("aaaa");
  Use("bbbb");
  Use("cccc");
  EXPECT_THAT(OnDisk(), UnorderedElementsAre("aaaa", "cccc"));
  ExpectError(Refusal({Info("7 bytes")}), StatusCode::kResourceExhausted,
              {"needs 7", "using 4 of its 10"});
  oldest.reset();
  Use("7 bytes");
  EXPECT_THAT(OnDisk(), ElementsAre("7 bytes"));
}

TEST_F(BlobCacheTest, RefusesAModuleOverTheCapAndEvictsNothingForIt) {
  Use("ten bytes!");
  ExpectError(Refusal({Info("aaaaa"), Info("bbbbbb")}), StatusCode::kResourceExhausted,
              {"needs 11", "holds 10", "--cache-size"});
  ExpectError(Refusal({Info(Sha256("a"), 1ULL << 63), Info(Sha256("b"), 1ULL << 63)}),
              StatusCode::kResourceExhausted, {"--cache-size"});
  EXPECT_THAT(OnDisk(), ElementsAre("ten bytes!"));
}

TEST_F(BlobCacheTest, RefusesNamesThatAreNotHashes) {
  for (const std::string& name : {std::string("../x"), std::string(), std::string(64, 'A'),
                                  "../" + std::string(61, 'a'), std::string(65, 'a')}) {
    ExpectError(Refusal({Info(name, 1)}), StatusCode::kInvalidArgument, {"not a SHA-256"});
  }
}

TEST_F(BlobCacheTest, RefusesAWrongSizeForAKnownHash) {
  Use("aaa");
  ExpectError(Refusal({Info(Sha256("aaa"), 4)}), StatusCode::kInvalidArgument, {"has 3"});
  ExpectError(Refusal({Info("b"), Info(Sha256("b"), 2)}), StatusCode::kInvalidArgument,
              {"two sizes"});
}

TEST_F(BlobCacheTest, StoresNothingThatDiffersFromWhatWasDeclared) {
  const auto store = [&](std::string_view sent) {
    return Catch([&] { Reserve({Info("aaa")})->Store(Info("aaa"), [&] { return sent; }); });
  };
  ExpectError(store("aab"), StatusCode::kInvalidArgument, {"does not match its hash"});
  ExpectError(store("aaaa"), StatusCode::kInvalidArgument, {"1 to 3 bytes"});
  EXPECT_THAT(OnDisk(), IsEmpty());
  EXPECT_THAT(Reserve({Info("aaa")})->missing(), ElementsAre(0));
}

// Sends the first bytes of a blob, and then loses the link.
void CutUpload(BlobCache::Lease& lease, const std::string& contents, size_t bytes) {
  const auto next_chunk = [&, sent = false]() mutable -> std::string_view {
    if (std::exchange(sent, true)) throw Error(StatusCode::kUnavailable, "cut");
    return std::string_view(contents).substr(0, bytes);
  };
  ExpectError(Catch([&] { lease.Store(Info(contents), next_chunk); }), StatusCode::kUnavailable,
              {"cut"});
}

TEST_F(BlobCacheTest, ResumesAnUploadEvenOfABlobThatFillsIt) {
  const proto::BlobInfo blob = Info("ten bytes!");
  CutUpload(*Reserve({blob}), "ten bytes!", 4);
  Restart();
  const auto lease = Reserve({blob});
  ASSERT_EQ(lease->Kept(blob), 4);
  lease->Store(blob, [] { return "bytes!"; }, 4);
  EXPECT_THAT(OnDisk(), ElementsAre("ten bytes!"));
  EXPECT_EQ(cache_->UsedBytes(), 10);
}

TEST_F(BlobCacheTest, APartIsEvictedOrStartedAgainOrDroppedIfItIsDamaged) {
  const proto::BlobInfo blob = Info("abcdef");
  CutUpload(*Reserve({blob}), "abcdef", 4);
  Use("seven b");
  EXPECT_THAT(OnDisk(), ElementsAre("seven b"));

  CutUpload(*Reserve({blob}), "abcdef", 4);
  std::ofstream(Folder() / (blob.hash() + ".part")) << "abXd";
  ExpectError(Catch([&] { Reserve({blob})->Store(blob, [] { return "ef"; }, 4); }),
              StatusCode::kUnavailable, {"damaged; try again"});
  EXPECT_THAT(OnDisk(), IsEmpty());

  // As an older client does, which cannot resume.
  CutUpload(*Reserve({blob}), "abcdef", 4);
  Use("abcdef");
  EXPECT_THAT(OnDisk(), ElementsAre("abcdef"));
}

TEST_F(BlobCacheTest, CountsADamagedFileAsMissing) {
  const fs::path file = Folder() / Sha256("aaa");
  for (const bool restart : {false, true}) {
    for (const char* damage : {"aab", "a", "aaaa"}) {
      Use("aaa");
      std::ofstream(file) << damage;
      if (restart) Restart();
      EXPECT_THAT(Reserve({Info("aaa")})->missing(), ElementsAre(0)) << damage << restart;
    }
  }
  Use("aaa");
  fs::remove(file);
  EXPECT_THAT(Reserve({Info("aaa")})->missing(), ElementsAre(0));
}

TEST_F(BlobCacheTest, ASecondLeaseWaitsForAnUploadInProgress) {
  const std::vector blobs = {Info("aaa"), Info("bbb")};
  auto first = Reserve(blobs);
  std::atomic<bool> waiting = false;
  std::vector<uint32_t> missing;
  std::thread second([&] {
    const auto check = [&, calls = 0]() mutable {
      // The first calls come while the files are verified.
      if (++calls <= std::ssize(blobs)) return;
      waiting = true;
      waiting.notify_one();
    };
    missing = cache_->Reserve(blobs, check)->missing();
  });
  waiting.wait(false);
  first->Store(blobs[0], [] { return "aaa"; });
  first.reset();
  second.join();
  EXPECT_THAT(missing, ElementsAre(1));
}

TEST_F(BlobCacheTest, TwoCachesInOneFolderLeaveEachOtherAlone) {
  Use("aaa");
  BlobCache other(dir_.path(), /*capacity_bytes=*/1);
  EXPECT_THAT(other.Reserve(std::vector{Info("b")}, [] {})->missing(), ElementsAre(0));
  EXPECT_THAT(OnDisk(), ElementsAre("aaa"));
}

}  // namespace
}  // namespace ferry
