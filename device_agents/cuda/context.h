// A share in a device's primary context, and ownership of what is made in it. Other code in the
// process, such as PyTorch, may have a share too, so the context is never reset or configured, and
// each thread is left with the current context that it had. Functions here throw DriverError.

#pragma once

#include <functional>
#include <memory>
#include <type_traits>

#include "device_agents/cuda/adapter.h"

namespace ferry::cuda {

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

class Context {
 public:
  // Makes the context the calling thread's while it lives. Every call to the driver needs one.
  class Current {
   public:
    explicit Current(const Context& context);
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();

   private:
    const Api& api_;
  };

  // `adapter` must outlive it.
  explicit Context(const Adapter& adapter);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  // The driver resets the context if this was its last share.
  ~Context();

  const Adapter& adapter() const { return adapter_; }
  const Api& api() const { return adapter_.api; }

  // Any thread may destroy the result, which this must outlive.
  template <typename Handle, typename Destroy>
  Owned<Handle> Own(Handle handle, Destroy destroy) const {
    return {handle, [this, destroy](Handle owned) { CleanUp([&] { destroy(owned); }); }};
  }

  // `create` and `destroy` are a pair of the functions in api().
  template <typename Handle, typename... Parameters>
  Owned<Handle> Create(const char* doing, Result (*create)(Handle*, Parameters...),
                       Result (*destroy)(Handle),
                       std::type_identity_t<Parameters>... arguments) const {
    Handle handle = nullptr;
    api().Check(create(&handle, arguments...), doing);
    return Own(handle, destroy);
  }

 private:
  // It cannot fail. What a spoiled context will not destroy goes with the context.
  void CleanUp(const std::function<void()>& work) const;

  const Adapter& adapter_;
  ContextHandle handle_ = nullptr;
};

}  // namespace ferry::cuda
