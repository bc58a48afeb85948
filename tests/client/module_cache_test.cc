#include "client/module_cache.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <set>

#include "common/file.h"
#include "common/hash.h"

namespace ferry {
namespace {

namespace fs = std::filesystem;

class ModuleCacheTest : public testing::Test {
 protected:
  void SetUp() override { fs::create_directories(folder_); }
  void TearDown() override { fs::remove_all(folder_); }

  // Puts the entry's last use in the past, as a file's clock is coarse.
  void Age(const std::string& key, int hours) {
    fs::last_write_time(folder_ / (key + ".ferry"),
                        fs::file_time_type::clock::now() - std::chrono::hours(hours));
  }

  const fs::path folder_ = testing::TempDir() + "ferry-modules-" + std::to_string(getpid());
};

Module ModuleHolding(const std::string& contents) {
  Module module = {.blobs = {Bytes::CopyOf(contents)}};
  proto::BlobInfo& blob = *module.manifest.add_blobs();
  blob.set_hash(Sha256(contents));
  blob.set_bytes(contents.size());
  return module;
}

TEST_F(ModuleCacheTest, DropsTheEntryUsedLongestAgo) {
  const ModuleCache cache(folder_, 2 * ModuleCache::kLeastCharge);
  cache.Store("a", ModuleHolding("first"));
  cache.Store("b", ModuleHolding("second"));
  Age("a", 2);
  Age("b", 1);
  ASSERT_TRUE(cache.Find("a"));
  cache.Store("c", ModuleHolding("third"));
  EXPECT_FALSE(cache.Find("b"));
  EXPECT_EQ(cache.Find("a").value().blobs[0].view(), "first");
  EXPECT_EQ(cache.Find("c").value().blobs[0].view(), "third");
}

TEST_F(ModuleCacheTest, AModuleLargerThanTheCacheEvictsNothing) {
  const ModuleCache cache(folder_, ModuleCache::kLeastCharge);
  cache.Store("small", ModuleHolding("small"));
  cache.Store("large", ModuleHolding(std::string(ModuleCache::kLeastCharge + 1, 'x')));
  EXPECT_TRUE(cache.Find("small"));
  EXPECT_FALSE(cache.Find("large"));
}

TEST_F(ModuleCacheTest, ADamagedBlobIsAMissAndCanBeReplaced) {
  const ModuleCache cache(folder_);
  cache.Store("a", ModuleHolding("weights"));
  std::string file(MapFile(folder_ / "a.ferry")->view());
  file[file.rfind("weights")] = 'W';
  ASSERT_TRUE(WriteFile(folder_ / "a.ferry", file).ok());
  EXPECT_FALSE(cache.Find("a"));
  cache.Store("a", ModuleHolding("weights"));
  EXPECT_TRUE(cache.Find("a"));
}

TEST_F(ModuleCacheTest, TheKeyChangesWithAllThatDecidesTheModule) {
  ModelSource source = {.contents = Bytes::CopyOf("model")};
  CompileOptions options;
  proto::DeviceInfo device;
  const fs::path weights = folder_ / "weights.bin";
  std::set<std::string> keys;
  const auto key_is_new = [&] {
    return keys.insert(ModuleCache::Key(source, {weights}, options, device).value()).second;
  };

  EXPECT_FALSE(ModuleCache::Key(source, {weights}, options, device));
  ASSERT_TRUE(WriteFile(weights, "1234").ok());
  EXPECT_TRUE(key_is_new());
  ASSERT_TRUE(WriteFile(weights, "1235").ok());
  EXPECT_TRUE(key_is_new());
  source.contents = Bytes::CopyOf("other");
  EXPECT_TRUE(key_is_new());
  options.dims["n"] = 1;
  EXPECT_TRUE(key_is_new());
  for (const int64_t axis : {0, 1}) {
    options.fixed_inputs["axes"] = Tensor::FromInts(DType::kInt64, {1}, {axis});
    EXPECT_TRUE(key_is_new());
  }
  options.taps = {"hidden"};
  EXPECT_TRUE(key_is_new());
  device.mutable_cpu()->add_features("avx2");
  EXPECT_TRUE(key_is_new());

  device.set_id("twin/cpu:0");
  device.set_busy(true);
  EXPECT_FALSE(key_is_new());
}

}  // namespace
}  // namespace ferry
