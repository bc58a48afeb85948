// Work that is soon over, on the cores that the process may use.

#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <future>
#include <system_error>
#include <thread>
#include <vector>

namespace ferry {

// Calls `work` with each number below `count`, on this thread and on up to `threads` in all.
inline void ForEachInParallel(size_t count, size_t threads,
                              const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto take = [&] {
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::future<void>> helpers;
  try {
    while (helpers.size() + 1 <
           std::min<size_t>({count, threads, std::thread::hardware_concurrency()}))
      helpers.push_back(std::async(std::launch::async, take));
  } catch (const std::system_error&) {
    // Those that have started can do it all.
    take();
  }
  take();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace ferry
