// Statements of the loop IR, and the kernels that are made of them.

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/loop/expr.h"

namespace ferry::loop {

struct Stmt;
using Block = std::vector<Stmt>;

// Runs `body` with `variable` from `begin` up to `end`, both of which are evaluated once.
struct For {
  Expr variable, begin, end;
  Block body;
};

struct If {
  Expr condition;
  Block then_body, else_body;
};

// A variable lives from here to the end of its block.
struct Declare {
  Expr variable, value;
};

struct Assign {
  Expr variable, value;
};

// Memory with unknown contents, which lives to the end of its block. Unless it is in scratch, it is
// small enough for a stack.
struct Allocate {
  Buffer buffer;
  int64_t elements;
  // One for all the threads of a task, and not one each.
  bool shared = false;
  // If defined, its element 0 is this element of a CPU thread's scratch, and `elements` means
  // nothing. The place may lie outside the scratch, if no element there is touched.
  Expr scratch_place;
};

// Waits for all the threads of the task, which must all come here, and then shows each what the
// others have stored in shared memory.
struct Barrier {};

// Declares `variable` as the scalar `value` of the thread whose number is this one's xor
// `distance`, which is less than GpuTarget::warp_size. All the threads of the task must come here.
struct Shuffle {
  Expr variable, value;
  int distance;
};

// Writes as many lanes as `index` has, where `mask` is true.
struct Store {
  Buffer buffer;
  Expr index, value, mask;
};

// A hint that the element will be read, though not at once. The index may be out of bounds.
struct Prefetch {
  Buffer buffer;
  Expr index;
};

struct Stmt : std::variant<For, If, Declare, Assign, Allocate, Barrier, Shuffle, Store, Prefetch> {
  using variant::variant;
};

// Calls `visit` on every expression that `block` evaluates, in order. It may replace them.
void ForEachExpr(Block& block, const std::function<void(Expr&)>& visit);

// Calls `visit` on every statement, outer ones first.
void ForEachStmt(Block& block, const std::function<void(Stmt&)>& visit);

// Calls `visit` with the buffer and index of every load and store.
void ForEachAccess(Block& block, const std::function<void(const Buffer&, const Expr&)>& visit);

// A bound on the trips of all the loops that one run of `block` makes, nested ones included.
Size MostTrips(const Block& block);

// A body that runs once for each task, in any order or at the same time.
struct Kernel {
  // Tells what it does: "conv_6x16_add_relu".
  std::string name;
  // None of these overlap.
  std::vector<Buffer> buffers;
  // An index variable whose extent is the count of tasks.
  Expr task;
  Block body;
  // On a GPU a task is a workgroup, and the body runs once for each value of this index variable.
  Expr thread;
  // For each thread of a CPU, as device_agents/cpu/kernel_abi.h describes it.
  Size scratch_bytes;
};

// For std::visit.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace ferry::loop
