#include "compiler/schedule/gpu/windows.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/loop/rewrite.h"
#include "compiler/schedule/reductions.h"

namespace ferry::gpu {
namespace {

using loop::Buffer;
using loop::Opcode;
using Window = Dispatch::Window;

// Every device can bind at a multiple of this many bytes.
constexpr int64_t kGrain = 256;
constexpr size_t kMaxDispatches = 4096;

class Fitter {
 public:
  Fitter(loop::Kernel& kernel, std::vector<Window> large, int64_t binding_bytes)
      : kernel_(kernel), large_(std::move(large)), limit_(binding_bytes / kGrain * kGrain) {}

  std::vector<Dispatch> Fit() && {
    const int64_t tasks = ExtentOf(kernel_.task).offset();
    std::vector<Dispatch> dispatches;
    for (int64_t first = 0; first < tasks;) {
      const auto too_wide = std::ranges::find_if(
          large_, [&](const Window& whole) { return Touched(whole, first, 1).bytes > limit_; });
      if (too_wide == large_.end()) {
        Sweep(LongestFrom(first, tasks - first), 0, dispatches);
        first += dispatches.back().tasks.offset();
      } else {
        // No window can follow even this one task, so the whole kernel must sweep the buffer.
        swept_.push_back(*too_wide);
        large_.erase(too_wide);
        dispatches.clear();
        first = 0;
      }
    }
    for (const Window& whole : swept_) StoreOnlyFrom(whole);
    Rebase();
    return dispatches;
  }

 private:
  [[noreturn]] void Refuse(const Window& whole) const {
    Unsupported(
        "a tensor of %d bytes is used in a way that cannot be cut into the %d bytes that "
        "the device can bind at once; run this model on the CPU",
        whole.bytes, limit_);
  }

  // The kernel's symbol for where a buffer's window begins, in grains.
  static std::string SymbolOf(const Buffer& buffer) { return "window_" + buffer->name; }
  static Expr StartOf(const Buffer& buffer) {
    return Size::Symbol(SymbolOf(buffer)) * (kGrain / ByteWidth(buffer->dtype));
  }

  // A window that holds all of a buffer that these tasks touch, by the ranges of its indices.
  Window Touched(const Window& whole, int64_t first, int64_t count) const {
    loop::Bindings known = {{kernel_.task, first + loop::IndexVariable("task", count)}};
    ForEachStmt(kernel_.body, [&](loop::Stmt& stmt) {
      const auto* declare = std::get_if<loop::Declare>(&stmt);
      if (declare != nullptr && declare->variable.type().is_index) {
        known.emplace_back(declare->variable, Substitute(declare->value, known));
      }
    });
    const int width = ByteWidth(whole.buffer->dtype);
    int64_t begin = whole.bytes;
    int64_t end = 0;
    ForEachAccess(kernel_.body, [&](const Buffer& buffer, const Expr& index) {
      if (buffer != whole.buffer) return;
      const loop::Range range = Substitute(index, known)->range;
      begin = std::min(begin, range.low ? range.low->offset() * width : 0);
      end = std::max(end, range.high ? (range.high->offset() + 1) * width : whole.bytes);
    });
    begin = std::clamp<int64_t>(begin, 0, whole.bytes - 1) / kGrain * kGrain;
    return {whole.buffer, begin, std::clamp(end, begin + 1, whole.bytes) - begin};
  }

  // The first task alone must fit.
  Dispatch LongestFrom(int64_t first, int64_t count) const {
    for (const Window& whole : large_) {
      while (Touched(whole, first, count).bytes > limit_) count = (count + 1) / 2;
    }
    Dispatch dispatch{count, {{"first_task", first}}};
    for (const Window& whole : large_) AddWindow(dispatch, Touched(whole, first, count));
    return dispatch;
  }

  static void AddWindow(Dispatch& dispatch, const Window& window) {
    dispatch.symbols[SymbolOf(window.buffer)] = window.offset / kGrain;
    dispatch.windows.push_back(window);
  }

  // Repeats a dispatch for each choice of windows onto the swept buffers from this one on.
  void Sweep(const Dispatch& dispatch, size_t next, std::vector<Dispatch>& dispatches) const {
    if (dispatches.size() == kMaxDispatches) Refuse(large_.empty() ? swept_[0] : large_[0]);
    if (next == swept_.size()) {
      dispatches.push_back(dispatch);
      return;
    }
    const Window& whole = swept_[next];
    for (int64_t offset = 0; offset < whole.bytes; offset += limit_) {
      Dispatch narrowed = dispatch;
      AddWindow(narrowed, {whole.buffer, offset, std::min(limit_, whole.bytes - offset)});
      Sweep(narrowed, next + 1, dispatches);
    }
  }

  // Makes each store wait for the dispatch whose window holds the one element that it loads.
  void StoreOnlyFrom(const Window& whole) {
    int unguarded = 0;
    ForEachAccess(kernel_.body,
                  [&](const Buffer& b, const Expr&) { unguarded += b == whole.buffer; });
    ForEachStmt(kernel_.body, [&](loop::Stmt& stmt) {
      auto* store = std::get_if<loop::Store>(&stmt);
      if (store == nullptr || std::ranges::count(kernel_.buffers, store->buffer) == 0) return;
      std::vector<Expr> loads = PartsOf(store->value, Opcode::kLoad);
      std::erase_if(loads, [&](const Expr& load) { return load->buffer != whole.buffer; });
      if (loads.size() != 1) Refuse(whole);
      --unguarded;
      const Expr& load = loads[0];
      // What loads nothing is stored with the first window.
      const Expr place = Select(load.arg(1), load.arg(0), 0) - StartOf(whole.buffer);
      const Expr inside = (place >= 0) & (place < limit_ / ByteWidth(load.dtype()));
      store->value =
          Substitute(store->value, {{load, WithArgs(load, {load.arg(0), load.arg(1) & inside})}});
      store->mask = store->mask & inside;
    });
    if (unguarded != 0) Refuse(whole);
  }

  // Counts tasks from each dispatch's first, and elements from the start of each window.
  void Rebase() {
    const auto shift = [&](const Buffer& buffer) {
      const auto in = [&](const auto& list) {
        return std::ranges::count(list, buffer, &Window::buffer) != 0;
      };
      return in(large_) || in(swept_) ? StartOf(buffer) : Expr(0);
    };
    ForEachStmt(kernel_.body, [&](loop::Stmt& stmt) {
      if (auto* store = std::get_if<loop::Store>(&stmt))
        store->index = store->index - shift(store->buffer);
    });
    const Expr task = loop::IndexVariable("task", ExtentOf(kernel_.task));
    ForEachExpr(kernel_.body, [&](Expr& expr) {
      expr = Rewrite(expr, [&](const Expr& part) {
        if (part.get() == kernel_.task.get()) return task + Size::Symbol("first_task");
        if (part.opcode() != Opcode::kLoad) return part;
        return WithArgs(part, {part.arg(0) - shift(part->buffer), part.arg(1)});
      });
    });
    kernel_.task = task;
  }

  loop::Kernel& kernel_;
  // The whole of each buffer that is too large: those whose windows follow the tasks, and the rest.
  std::vector<Window> large_, swept_;
  const int64_t limit_;
};

}  // namespace

void FitBindings(ScheduledKernel& scheduled, const FusedKernel& fused, const GpuTarget& gpu) {
  loop::Kernel& kernel = scheduled.kernel;
  std::vector<Window> large;
  for (const Buffer& buffer : kernel.buffers) {
    const std::optional<int64_t> bytes = fused.BytesOf(buffer).constant();
    if (bytes > gpu.binding_bytes) large.push_back({buffer, 0, *bytes});
  }
  if (large.empty()) return;
  bool known = ExtentOf(kernel.task).constant().has_value();
  ForEachExpr(kernel.body, [&](Expr& expr) {
    Walk(expr, [&](const Expr& part) { known = known && ConstantDims(part->sizes); });
  });
  if (known) scheduled.dispatches = Fitter(kernel, std::move(large), gpu.binding_bytes).Fit();
}

}  // namespace ferry::gpu
