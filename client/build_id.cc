#include "client/build_id.h"

#include <link.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace ferry {
namespace {

using Segment = ElfW(Phdr);
using Note = ElfW(Nhdr);

std::span<const Segment> SegmentsOf(const dl_phdr_info& object) {
  return {object.dlpi_phdr, object.dlpi_phnum};
}

// The compiler is a static library, so it lies in the same object as this file.
bool IsPartOfCompiler(const dl_phdr_info& object) {
  const uintptr_t here = reinterpret_cast<uintptr_t>(&CompilerBuildId) - object.dlpi_addr;
  return std::strstr(object.dlpi_name, "libLLVM") != nullptr ||
         std::ranges::any_of(SegmentsOf(object), [&](const Segment& segment) {
           return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
         });
}

std::optional<std::string_view> BuildIdOf(const dl_phdr_info& object) {
  for (const Segment& segment : SegmentsOf(object)) {
    if (segment.p_type != PT_NOTE) continue;
    const size_t alignment = std::max<size_t>(segment.p_align, 4);
    const auto align = [&](size_t at) { return (at + alignment - 1) / alignment * alignment; };
    const char* notes = reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr);
    for (size_t at = 0; at + sizeof(Note) <= segment.p_memsz;) {
      const Note& note = *reinterpret_cast<const Note*>(notes + at);
      const size_t description = align(at + sizeof(Note) + note.n_namesz);
      if (note.n_type == NT_GNU_BUILD_ID && std::strcmp(notes + at + sizeof(Note), "GNU") == 0) {
        return std::string_view(notes + description, note.n_descsz);
      }
      at = align(description + note.n_descsz);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> CompilerBuildId() {
  std::string ids;
  const auto visit = [](dl_phdr_info* object, size_t /*size*/, void* result) {
    if (!IsPartOfCompiler(*object)) return 0;
    const std::optional<std::string_view> id = BuildIdOf(*object);
    if (!id) return 1;
    static_cast<std::string*>(result)->append(*id);
    return 0;
  };
  if (dl_iterate_phdr(visit, &ids) != 0 || ids.empty()) return std::nullopt;
  return ids;
}

}  // namespace ferry
