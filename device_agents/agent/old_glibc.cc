// The functions that GCC's static libraries would take from a glibc newer than 2.34. With these the
// one-file agent runs on Ubuntu 22.04, RHEL 9 and Amazon Linux 2023.

#include <dlfcn.h>
#include <link.h>
#include <sys/random.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <span>

extern "C" void arc4random_buf(void* buf, size_t size) noexcept {
  for (auto* next = static_cast<char*>(buf); size > 0;) {
    const ssize_t count = getrandom(next, size, 0);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) std::abort();  // As glibc's does.
    next += count;
    size -= count;
  }
}

extern "C" uint32_t arc4random() noexcept {
  uint32_t value = 0;
  arc4random_buf(&value, sizeof(value));
  return value;
}

// 32-bit ARM unwinds by other tables.
#if !defined(__arm__)

// The unwinder asks this for the frame tables of the code at an address.
extern "C" int _dl_find_object(void* address, dl_find_object* result) noexcept {
  struct Search {
    uintptr_t address;
    dl_find_object* result;
  } search{reinterpret_cast<uintptr_t>(address), result};
  const auto visit = [](dl_phdr_info* object, size_t, void* data) {
    const auto [wanted, found] = *static_cast<Search*>(data);
    bool inside = false;
    *found = {};
    for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
      inside |= segment.p_type == PT_LOAD && wanted - start < segment.p_memsz;
      if (segment.p_type == PT_GNU_EH_FRAME) found->dlfo_eh_frame = reinterpret_cast<void*>(start);
    }
    return inside ? 1 : 0;
  };
  return dl_iterate_phdr(visit, &search) != 0 ? 0 : -1;
}

#endif
