#include "device_agents/cuda/context.h"

#include "common/status.h"

namespace ferry::cuda {

Context::Current::Current(const Context& context) : api_(context.api()) {
  api_.Check(api_.cuCtxPushCurrent(context.handle_), "opening the device");
}

Context::Current::~Current() {
  ContextHandle popped = nullptr;
  api_.cuCtxPopCurrent(&popped);
}

Context::Context(const Adapter& adapter) : adapter_(adapter) {
  api().Check(api().cuDevicePrimaryCtxRetain(&handle_, adapter.handle), "opening the device");
}

Context::~Context() { api().cuDevicePrimaryCtxRelease(adapter_.handle); }

void Context::CleanUp(const std::function<void()>& work) const {
  Catch([&] {
    const Current current(*this);
    work();
  }).IgnoreError();
}

}  // namespace ferry::cuda
