// If, Loop and Scan.

#include <algorithm>
#include <utility>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/loops.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/ops/registry.h"

namespace ferry::onnx_import {
namespace {

Value ScalarOf(Value value, DType dtype, std::string_view what) {
  if (value && (value.dtype() != dtype || Product(value.shape()).constant().value_or(1) != 1)) {
    Fail("%s must be one %s, but is %s", what, Name(dtype), ToString(value.type()));
  }
  return value ? Reshape(value, {}) : value;
}

const char* BranchName(bool which) { return which ? "then_branch" : "else_branch"; }

// A branch as a region, or why it cannot be imported.
struct Branch {
  Branch(NodeReader& n, bool which) : scope(&n.scope()) {
    try {
      results = n.Import(BranchName(which), scope, {});
    } catch (const Error& error) {
      if (error.code() != absl::StatusCode::kInvalidArgument) throw;
      failure = error.what();
    }
  }

  Scope scope;
  Values results;
  std::string failure;
};

Values TakeOnly(NodeReader& n, bool which) {
  n.Ignore(BranchName(!which));
  return n.Import(BranchName(which), n.scope(), {});
}

// Takes one branch, and fails a run that asks for the other.
Values Assume(NodeReader& n, Value condition, bool which, const std::string& reason) {
  const Size size = n.scope().SizeFrom(condition);
  if (!DependsOnData(size)) n.scope().NoteGuess();
  n.RequireEqual(size, which ? 1 : 0, "only its %s is compiled, as %s%s", BranchName(which), reason,
                 DependsOnData(size) ? "" : "; compile for these sizes with --dim");
  return TakeOnly(n, which);
}

bool AllEmpty(const Values& values) {
  return std::ranges::all_of(values, [](Value v) { return Product(v.shape()) == 0; });
}

Values ImportIf(NodeReader& n) {
  const Value condition = ScalarOf(n.In(0), DType::kBool, "its condition");
  if (const auto known = n.scope().KnownSize(condition); known && known->constant())
    return TakeOnly(n, *known != 0);
  Branch yes(n, true);
  Branch no(n, false);
  if (!yes.failure.empty() && !no.failure.empty()) Fail("%s", yes.failure);
  if (!yes.failure.empty() || !no.failure.empty()) {
    return Assume(n, condition, yes.failure.empty(),
                  "the other fails: " + yes.failure + no.failure);
  }
  if (yes.scope.HasSequence(yes.results) || no.scope.HasSequence(no.results))
    Unsupported(
        "a branch gives a sequence, so the condition must be known when compiling; if sizes decide "
        "it, fix them with --dim NAME=N");
  if (!std::ranges::equal(yes.results, no.results, {}, &Value::dtype, &Value::dtype)) {
    Fail("its branches must give outputs of the same types");
  }
  if (!std::ranges::equal(yes.results, no.results, {}, &Value::rank, &Value::rank)) {
    // A branch that gives nothing is an early way out, and not the one that the model is for.
    const bool which = !AllEmpty(yes.results) || AllEmpty(no.results);
    return Assume(n, condition, which, "the branches give outputs of different ranks");
  }
  Shape sizes;
  for (size_t k = 0; k < yes.results.size(); ++k) {
    for (int axis = 0; axis < yes.results[k].rank(); ++axis) {
      const Size& size = yes.results[k].shape()[axis];
      sizes.push_back(size == no.results[k].shape()[axis] ? size : n.scope().NewSymbol());
    }
  }
  const Values inputs = Join(Join({condition}, yes.scope.captured()), no.scope.captured());
  std::vector<Graph> regions;
  for (Branch* branch : {&yes, &no})
    regions.push_back(std::move(branch->scope).Finish(branch->results));
  return n.graph().AddNode(GetOp("if"), inputs, {{"sizes", sizes}}, std::move(regions)).results();
}

Trip SplitOutputs(const Values& outputs, size_t carried) {
  if (outputs.size() < carried) Fail("its body has too few outputs");
  const auto rows = outputs.begin() + static_cast<ptrdiff_t>(carried);
  return {{outputs.begin(), rows}, {rows, outputs.end()}};
}

Values InputsFrom(NodeReader& n, int first) {
  const Values inputs = DropFirst(n.inputs(), std::min<int>(first, std::ssize(n.inputs())));
  if (std::ranges::count(inputs, Value()) != 0) Fail("one of its inputs is missing");
  return inputs;
}

// A body may declare the trip's number and the condition as vectors of one element.
Value AsBodyDeclares(NodeReader& n, size_t input, Value scalar) {
  const std::vector<ModelPort>& ports = n.SubgraphOf("body").inputs;
  if (input >= ports.size()) return scalar;
  const auto& declared = ports[input].shape;
  return declared && !declared->empty() ? Reshape(scalar, {1}) : scalar;
}

// The length of a sequence is fixed when compiling, so a loop that carries one is written out.
Values UnrollForSequences(NodeReader& n, Value starts, const LoopBody& body) {
  constexpr int64_t kMaxTrips = 4096;
  const std::optional<Size> start = starts ? n.scope().KnownSize(starts) : Size(1);
  if (!n.In(0) || !start || !start->constant())
    Unsupported("it carries a sequence, so its count of trips must be known when compiling");
  const int64_t trips = *start == 0 ? 0 : n.Int("M");
  if (trips > kMaxTrips || n.scope().AddUnrolledTrips(std::max<int64_t>(trips, 0)) > kMaxTrips)
    Unsupported("it carries a sequence, and such loops may make at most %d trips in all",
                kMaxTrips);
  return Unroll(n.scope(), trips, InputsFrom(n, 2), body);
}

// As in ONNX Runtime, the body's condition ends the loop even if the node has none of its own.
Values ImportLoop(NodeReader& n) {
  const Value given = ScalarOf(n.In(0), DType::kInt64, "its count of trips");
  const Value trips = given ? given : SizeValue(n.graph(), INT64_MAX);
  const auto body = [&](Scope& scope, Value number, const Values& carried) {
    const Values first = {AsBodyDeclares(n, 0, number),
                          AsBodyDeclares(n, 1, Number(scope.graph(), 1, DType::kBool))};
    const Values outputs = n.Import("body", scope, Join(first, carried));
    Trip trip = SplitOutputs(outputs, 1 + carried.size());
    trip.goes_on = ScalarOf(outputs[0], DType::kBool, "its body's condition");
    trip.carried.erase(trip.carried.begin());
    return trip;
  };
  const Value starts = ScalarOf(n.In(1), DType::kBool, "its condition");
  if (n.scope().HasSequence(n.inputs())) return UnrollForSequences(n, starts, body);
  return BuildLoop(n.scope(), trips, starts, InputsFrom(n, 2), body);
}

// A list with an entry for each scanned input or output, which are all 0 by default.
Dims PerScan(NodeReader& n, std::string_view name, size_t count) {
  return ConstantDims(n.Sizes(name, static_cast<int>(count), 0)).value();
}

int ScanAxis(int64_t axis, Value x) {
  if (axis < -x.rank() || axis >= x.rank())
    Fail("%s has no axis %d to scan", ToString(x.type()), axis);
  return static_cast<int>(axis < 0 ? axis + x.rank() : axis);
}

// Runs the body over the first axis of each sequence.
Values ScanRows(NodeReader& n, Scope& outer, const Values& states, const Values& sequences) {
  const Size& steps = sequences[0].shape()[0];
  for (const Value& sequence : sequences) {
    outer.graph().Require(
        {sequence.shape()[0], Check::Relation::kEqual, steps, "its sequences differ in length"});
  }
  return Repeat(outer, steps, states, [&](Scope& scope, Value number, Values inputs) {
    for (const Value& sequence : sequences) inputs.push_back(RowOf(scope, sequence, number));
    return SplitOutputs(n.Import("body", scope, inputs), states.size());
  });
}

// The states and the sequences.
Trip ScanInputs(NodeReader& n, int first) {
  const Values inputs = InputsFrom(n, first);
  const int64_t count = n.Int("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs))
    Fail("\"num_scan_inputs\" is %d, but it has %d inputs", count, inputs.size());
  return SplitOutputs(inputs, inputs.size() - count);
}

Values ImportScan(NodeReader& n) {
  Trip inputs = ScanInputs(n, 0);
  const Dims axes = PerScan(n, "scan_input_axes", inputs.rows.size());
  const Dims backwards = PerScan(n, "scan_input_directions", inputs.rows.size());
  for (size_t k = 0; Value & x : inputs.rows) {
    x = MoveAxis(x, ScanAxis(axes[k], x), 0);
    if (backwards[k++] != 0) x = Flip(x, 0);
  }
  Trip outputs =
      SplitOutputs(ScanRows(n, n.scope(), inputs.carried, inputs.rows), inputs.carried.size());
  const Dims output_axes = PerScan(n, "scan_output_axes", outputs.rows.size());
  const Dims prepends = PerScan(n, "scan_output_directions", outputs.rows.size());
  for (size_t k = 0; Value & y : outputs.rows) {
    y = MoveAxis(prepends[k] != 0 ? Flip(y, 0) : y, 0, ScanAxis(output_axes[k], y));
    ++k;
  }
  return Join(outputs.carried, outputs.rows);
}

// At opset 8 every tensor has a batch axis in front.
Values ImportBatchedScan(NodeReader& n) {
  if (n.In(0))
    Unsupported("\"sequence_lens\" is not supported; convert the model to opset 9 or later");
  const Trip inputs = ScanInputs(n, 1);
  const Dims backwards = PerScan(n, "directions", inputs.rows.size());
  const Size& batch = n.inputs().back().rank() > 0 ? n.inputs().back().shape()[0] : Size();
  for (size_t k = 1; k < n.inputs().size(); ++k) {
    n.RequireRank(k, k > inputs.carried.size() ? 2 : 1);
    n.RequireEqual(n.In(k).shape()[0], batch, "its inputs differ in their batch");
  }
  return Repeat(n.scope(), batch, {}, [&](Scope& scope, Value number, const Values&) {
    Trip sample = inputs;
    for (Value& state : sample.carried) state = RowOf(scope, state, number);
    for (size_t k = 0; Value & x : sample.rows) {
      x = RowOf(scope, x, number);
      if (backwards[k++] != 0) x = Flip(x, 0);
    }
    return Trip{.rows = ScanRows(n, scope, sample.carried, sample.rows)};
  });
}

}  // namespace

OperatorRows ControlOperators() {
  constexpr int kAny = OperatorRow::kAnyCount;
  return {
      {"If", 1, "cond", "then_branch else_branch", ImportIf, kAny},
      {"Loop", 1, "M? cond? [v_initial*?", "body", ImportLoop, kAny},
      {"Scan", 8, "sequence_lens? inputs*", "body num_scan_inputs directions", ImportBatchedScan,
       kAny},
      {"Scan", 9, "inputs*",
       "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
       "scan_output_directions",
       ImportScan, kAny},
  };
}

}  // namespace ferry::onnx_import
