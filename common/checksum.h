// The checksum that finds damage in files. It is no defence against malice.

#pragma once

#include <cstdint>
#include <string_view>

namespace ferry {

// 64-bit FNV-1a.
inline uint64_t Checksum(std::string_view contents) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : contents) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return hash;
}

}  // namespace ferry
