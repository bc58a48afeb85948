// The state behind the test double of the driver: contexts, the objects in them, and their rules.

#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/device_agents/cuda/fake_driver.h"

namespace ferry::fake_cuda {

inline void Require(bool condition, const std::string& misuse) {
  if (condition) return;
  std::fprintf(stderr, "misuse of the CUDA driver: %s\n", misuse.c_str());
  std::abort();
}

struct Object {
  virtual ~Object() = default;
};

struct Memory : Object {
  bool pinned = false;
  size_t bytes = 0;
  std::unique_ptr<void, void (*)(void*)> data{nullptr, std::free};
};

struct Module : Object {
  std::string ptx;
};

struct Entry : Object {
  const void* module = nullptr;
  std::string name;
  std::vector<size_t> parameter_bytes;
};

// A launch, with copies of its parameters.
struct Kernel {
  const void* entry = nullptr;
  uint32_t blocks = 0;
  uint32_t threads = 0;
  std::vector<uint64_t> parameters;
  // In a graph, the nodes that it follows.
  std::vector<size_t> dependencies;
};

struct GraphNodes : Object {
  std::vector<Kernel> nodes;
};

// In an order that the dependencies allow, and as far as they allow the reverse of the nodes'.
struct GraphOrder : Object {
  std::vector<Kernel> kernels;
};

struct Queue : Object {
  std::deque<std::function<void()>> work;
};

struct Mark : Object {
  // Of its latest record, and none until that is reached.
  const void* stream = nullptr;
  std::optional<int64_t> microseconds;
};

// A primary context. Its objects are found by their handles, so that work which is done late meets
// any that were destroyed too early.
class Context {
 public:
  // The handle of memory is its address. No other is given twice.
  template <typename Handle, typename Kind>
  Handle Add(Kind object, const void* handle = nullptr) {
    if (handle == nullptr) handle = &handles_.emplace_back();
    objects_[handle] = std::make_unique<Kind>(std::move(object));
    return static_cast<Handle>(const_cast<void*>(handle));
  }

  template <typename Kind>
  Kind& Get(const void* handle) const {
    const auto found = objects_.find(handle);
    Kind* object = found == objects_.end() ? nullptr : dynamic_cast<Kind*>(found->second.get());
    Require(object != nullptr, "a handle is destroyed, or of another kind or context");
    return *object;
  }

  template <typename Kind>
  void Remove(const void* handle) {
    Get<Kind>(handle);
    objects_.erase(handle);
  }

  bool Holds(bool pinned, const void* start, size_t bytes) const {
    auto found = objects_.upper_bound(start);
    // Objects other than memory never lie inside any.
    if (found == objects_.begin()) return false;
    const auto* memory = dynamic_cast<const Memory*>((--found)->second.get());
    if (memory == nullptr || memory->pinned != pinned) return false;
    const size_t offset = static_cast<const char*>(start) - static_cast<const char*>(found->first);
    return offset <= memory->bytes && bytes <= memory->bytes - offset;
  }

  std::vector<std::span<std::byte>> DeviceMemory() const {
    std::vector<std::span<std::byte>> all;
    for (const auto& [handle, object] : objects_) {
      const auto* memory = dynamic_cast<const Memory*>(object.get());
      if (memory == nullptr || memory->pinned) continue;
      all.emplace_back(static_cast<std::byte*>(memory->data.get()), memory->bytes);
    }
    return all;
  }

  // The release of its last share.
  void Reset() {
    // A module's entries need no destroying.
    std::erase_if(objects_,
                  [](const auto& each) { return dynamic_cast<Entry*>(each.second.get()); });
    Require(spoiled || objects_.empty(), "objects were leaked");
    objects_.clear();
  }

  int shares = 0;
  bool spoiled = false;
  int64_t microseconds = 0;

 private:
  std::map<const void*, std::unique_ptr<Object>> objects_;
  std::deque<char> handles_;
};

}  // namespace ferry::fake_cuda
