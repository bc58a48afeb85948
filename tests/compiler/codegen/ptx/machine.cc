#include "tests/compiler/codegen/ptx/machine.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "absl/strings/str_format.h"

namespace ferry::ptx {
namespace {

constexpr int kWarpSize = 32;
// Buffers start at multiples of this, so no two share a line.
constexpr uint64_t kLineBytes = 256;
// In a register that was never written. As any float, it is a NaN.
constexpr uint64_t kJunk = 0x7ff97dad7fd97dad;

class Machine {
 public:
  Machine(const Kernel& kernel, std::span<const void* const> parameters,
          std::span<const std::span<std::byte>> memory)
      : kernel_(kernel), memory_(memory), threads_(kernel.threads) {
    for (size_t i = 0; i < parameters.size(); ++i) {
      std::memcpy(&parameters_.emplace_back(), parameters[i], kernel.parameter_bytes[i]);
    }
    std::vector<uint64_t> registers;
    for (const auto& [bits, constant] : kernel.registers) {
      masks_.push_back(Type{'b', bits}.Extend(-1));
      registers.push_back(constant.value_or(kJunk & masks_.back()));
    }
    for (int id = 0; id < kernel.threads; ++id) {
      registers[kThreadRegister] = id;
      threads_[id] = {.id = id, .registers = registers};
    }
    if (!kernel.shared.empty()) {
      shared_.resize(kernel.shared.back().address + kernel.shared.back().bytes);
    }
  }

  void RunBlock(unsigned block) {
    uses_.assign(shared_.size(), {});
    for (Thread& thread : threads_) {
      thread.registers[kBlockRegister] = block;
      thread.at = 0;
      Run(thread);
    }
    while (true) {
      const auto waits = [&](Instruction::Kind kind) {
        return std::ranges::find(threads_, kind, [&](const Thread& t) { return Current(t).kind; });
      };
      if (const auto shuffler = waits(Instruction::kShuffle); shuffler != threads_.end()) {
        Shuffle(*shuffler);
      } else if (const auto waiter = waits(Instruction::kBarrier); waiter != threads_.end()) {
        PassBarrier(*waiter);
      } else {
        return;
      }
    }
  }

 private:
  struct Thread {
    int id = 0;
    size_t at = 0;  // The instruction that it runs next, or waits at.
    std::vector<uint64_t> registers;
  };
  // The last uses of a byte of shared memory. An epoch lasts from one barrier to the next.
  struct Use {
    static constexpr int kSeveral = -1;
    int writer = 0, write_epoch = 0;
    int reader = 0, read_epoch = 0;
  };

  const Instruction& Current(const Thread& thread) const { return kernel_.code.at(thread.at); }

  [[noreturn]] void Fault(const Thread& thread, const std::string& why) const {
    Reject(absl::StrFormat("block %d, thread %d, %s: %s", thread.registers[kBlockRegister],
                           thread.id, Current(thread).text, why));
  }

  void Set(Thread& thread, int place, uint64_t value) const {
    thread.registers[place] = value & masks_[place];
  }

  // Until it returns, or needs other threads.
  void Run(Thread& thread) {
    const std::vector<uint64_t>& registers = thread.registers;
    for (;; ++thread.at) {
      const Instruction& now = Current(thread);
      if (now.guard >= 0 && (registers[now.guard] != 0) != now.guard_truth) continue;
      switch (now.kind) {
        case Instruction::kCompute: Compute(thread, now); break;
        case Instruction::kUnpack:
          for (size_t i = 0; i < now.results.size(); ++i) {
            Set(thread, now.results[i], registers[now.sources[0]] >> (i * now.type.bits));
          }
          break;
        case Instruction::kLoad:
        case Instruction::kStore: Move(thread, now); break;
        case Instruction::kBranch: thread.at = now.offset - 1; break;
        default: return;
      }
    }
  }

  void Compute(Thread& thread, const Instruction& now) const {
    Sources sources;
    for (size_t i = 0; i < now.sources.size(); ++i) sources[i] = thread.registers[now.sources[i]];
    try {
      Set(thread, now.results[0], now.operation(sources));
    } catch (const std::runtime_error& error) {
      Fault(thread, error.what());
    }
  }

  void Move(Thread& thread, const Instruction& now) {
    const size_t count = now.results.size() + now.sources.size() - 1;
    const size_t width = now.type.bits / 8;
    const uint64_t address = thread.registers[now.sources[0]] + now.offset;
    if (address % (count * width) != 0) Fault(thread, "a misaligned access");
    std::byte* bytes = Reach(thread, now, address, count * width);
    for (size_t i = 0; i < count; ++i, bytes += width) {
      if (now.kind == Instruction::kStore) {
        std::memcpy(bytes, &thread.registers[now.sources[i + 1]], width);
      } else {
        uint64_t value = 0;
        std::memcpy(&value, bytes, width);
        Set(thread, now.results[i], now.type.Extend(value));
      }
    }
  }

  std::byte* Reach(const Thread& thread, const Instruction& now, uint64_t address, size_t bytes) {
    const auto within = [&](uint64_t start, uint64_t size) {
      return address - start < size && bytes <= size - (address - start);
    };
    const bool stores = now.kind == Instruction::kStore;
    if (now.space == Space::kParameter) {
      const size_t i = address / 8;
      if (i < parameters_.size() && within(8 * i, kernel_.parameter_bytes[i])) {
        return reinterpret_cast<std::byte*>(parameters_.data()) + address;
      }
    } else if (now.space == Space::kShared) {
      for (const Kernel::Array& array : kernel_.shared) {
        if (!within(array.address, array.bytes)) continue;
        for (size_t i = 0; i < bytes; ++i) NoteShared(thread, uses_[address + i], stores);
        return &shared_[address];
      }
    } else {
      for (const std::span<std::byte> region : memory_) {
        const auto start = reinterpret_cast<uintptr_t>(region.data());
        if (!within(start, region.size())) continue;
        if (stores || now.space == Space::kReadOnly) NoteGlobal(thread, address, stores);
        return &region[address - start];
      }
    }
    Fault(thread, "an access out of bounds");
  }

  void NoteShared(const Thread& thread, Use& use, bool stores) const {
    const bool others_wrote = use.write_epoch == epoch_ && use.writer != thread.id;
    const bool others_read = use.read_epoch == epoch_ && use.reader != thread.id;
    if (others_wrote || (stores && others_read)) Fault(thread, "a race for shared memory");
    if (stores) {
      use.writer = thread.id;
      use.write_epoch = epoch_;
    } else {
      if (use.write_epoch == 0) Fault(thread, "a read of shared memory that was never written");
      use.reader = others_read ? Use::kSeveral : thread.id;
      use.read_epoch = epoch_;
    }
  }

  void NoteGlobal(const Thread& thread, uint64_t address, bool stores) {
    if (line_is_stored_.try_emplace(address / kLineBytes, stores).first->second != stores) {
      Fault(thread, "a buffer is both written and read through the read-only cache");
    }
  }

  void PassBarrier(const Thread& waiter) {
    for (const Thread& thread : threads_) {
      if (thread.at != waiter.at) Fault(waiter, "some threads do not come to the barrier");
    }
    ++epoch_;
    for (Thread& thread : threads_) Resume(thread);
  }

  // shfl.sync.bfly d, a, b, c, members
  void Shuffle(const Thread& waiter) {
    const Instruction& now = Current(waiter);
    const auto source = [&](const Thread& thread, int i) {
      return static_cast<uint32_t>(thread.registers[now.sources[i]]);
    };
    const uint32_t members = source(waiter, 3);
    const auto is_member = [&](int lane) { return (members >> lane & 1) != 0; };
    if (!is_member(waiter.id % kWarpSize)) Fault(waiter, "the mask leaves out the thread itself");
    const std::span<Thread> warp = std::span(threads_).subspan(waiter.id / kWarpSize * kWarpSize);
    std::array<uint32_t, kWarpSize> values{};
    for (int lane = 0; lane < kWarpSize; ++lane) {
      if (!is_member(lane)) continue;
      if (lane >= std::ssize(warp) || warp[lane].at != waiter.at ||
          source(warp[lane], 3) != members) {
        Fault(waiter, "some threads of the mask do not come to the shuffle");
      }
      values[lane] = source(warp[lane], 0);
    }
    for (int lane = 0; lane < kWarpSize; ++lane) {
      if (!is_member(lane)) continue;
      const int other = lane ^ static_cast<int>(source(warp[lane], 1) % kWarpSize);
      if (source(warp[lane], 2) != kWarpSize - 1) Fault(warp[lane], "a shuffle in segments");
      if (!is_member(other)) Fault(warp[lane], "a shuffle reads from outside its mask");
      Set(warp[lane], now.results[0], values[other]);
      Resume(warp[lane]);
    }
  }

  void Resume(Thread& thread) {
    ++thread.at;
    Run(thread);
  }

  const Kernel& kernel_;
  std::span<const std::span<std::byte>> memory_;
  std::vector<uint64_t> parameters_;
  std::vector<uint64_t> masks_;  // The bits that each register has.
  std::vector<Thread> threads_;
  std::vector<std::byte> shared_;
  std::vector<Use> uses_;
  int epoch_ = 1;
  // For each line that was stored to, or else read by ld.global.nc.
  std::unordered_map<uint64_t, bool> line_is_stored_;
};

}  // namespace

void Launch(const Kernel& kernel, unsigned blocks, unsigned threads,
            std::span<const void* const> parameters, std::span<const std::span<std::byte>> memory) {
  if (static_cast<int>(threads) != kernel.threads) Reject("a block is not of the required size");
  if (parameters.size() != kernel.parameter_bytes.size()) Reject("the wrong count of parameters");
  Machine machine(kernel, parameters, memory);
  for (unsigned block = 0; block < blocks; ++block) machine.RunBlock(block);
}

}  // namespace ferry::ptx
