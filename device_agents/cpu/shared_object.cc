#include "device_agents/cpu/shared_object.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "common/status.h"
#include "device_agents/runtime/signature.h"

namespace ferry {
namespace {

constexpr char kCannotLoad[] = "cannot load the module's code";

bool IsLoaded(const std::string& path) {
  void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle != nullptr) dlclose(handle);
  return handle != nullptr;
}

}  // namespace

SharedObject::SharedObject(const Bytes& image)
    : file_(OrThrow(Opened(memfd_create("ferry-module", MFD_CLOEXEC), kCannotLoad))) {
  OrThrow(WriteAll(file_, image.view(), "the module's code"));
  // Given the path of an object that outlived its descriptor, dlopen() silently returns that one.
  while (IsLoaded(file_.path())) {
    file_ = OrThrow(Opened(fcntl(file_.get(), F_DUPFD_CLOEXEC, file_.get() + 1), kCannotLoad));
  }
  handle_.reset(dlopen(file_.path().c_str(), RTLD_NOW | RTLD_LOCAL));
  if (!handle_) InvalidManifest(absl::StrFormat("its code cannot be loaded (%s)", dlerror()));
}

KernelFunction SharedObject::FindKernel(const std::string& name) const {
  void* address = dlsym(handle_.get(), name.c_str());
  if (address == nullptr) InvalidManifest(absl::StrFormat("its code has no kernel \"%s\"", name));
  return reinterpret_cast<KernelFunction>(address);
}

void SharedObject::Unloader::operator()(void* handle) const { dlclose(handle); }

}  // namespace ferry
