#include "device_agents/gpu/library.h"

#include <dlfcn.h>

#include <iterator>
#include <string>

#include "common/status.h"

namespace ferry {

DriverLibrary::DriverLibrary(const char* file, const char* what, const char* cure)
    : file_(file), handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  const std::string reason = dlerror();
  if (reason.starts_with(std::string(file) + ": cannot open")) {
    Fail("%s, %s, was not found; %s", what, file, cure);
  }
  Fail("%s, %s, cannot be loaded (%s); %s", what, file, reason, cure);
}

void* DriverLibrary::Address(std::initializer_list<const char*> symbols) const {
  for (const char* symbol : symbols) {
    if (void* address = dlsym(handle_, symbol)) return address;
  }
  Fail("%s is too old, as it lacks %s; upgrade it", file_, *std::rbegin(symbols));
}

}  // namespace ferry
