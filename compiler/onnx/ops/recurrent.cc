#include "compiler/onnx/ops/recurrent.h"

#include <array>
#include <span>
#include <utility>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/loops.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/onnx/ops/activation.h"
#include "compiler/onnx/ops/indexing.h"

namespace ferry::onnx_import {
namespace {

// The positions of the inputs that all three have.
constexpr int kBias = 3;
constexpr int kLengths = 4;
constexpr int kFirstState = 5;
constexpr int kPeepholes = 7;

using Function = std::function<Value(Value)>;

// What one direction's steps need. The values are those of the step's own scope.
struct Cell {
  NodeReader& n;
  Size hidden;
  std::span<const Function> activations;
  Value weights;  // [hidden, gates * hidden]
  Value state_bias, peepholes;

  Value Gate(Value gates, int k, int count = 1) const {
    return SliceAxis(gates, gates.rank() - 1, k * hidden, count * hidden);
  }
  Value Activate(int which, Value x) const {
    return activations[which](n.Has("clip") ? Clamp(x, -n.Float("clip"), n.Float("clip")) : x);
  }
};

struct Layer {
  int gates, states;
  std::vector<std::string> activations;
  // The new states, of which the first is the output. `x` has been through its weights and bias.
  Values (*step)(const Cell& cell, Value x, const Values& states);
};

Values RnnStep(const Cell& cell, Value x, const Values& states) {
  return {cell.Activate(0, x + Matmul(states[0], cell.weights))};
}

Values GruStep(const Cell& cell, Value x, const Values& states) {
  const Value h = states[0];
  const bool reset_last = cell.n.Flag("linear_before_reset");
  const Value product = Matmul(h, cell.Gate(cell.weights, 0, reset_last ? 3 : 2));
  const Value update = cell.Activate(0, cell.Gate(x, 0) + cell.Gate(product, 0));
  const Value reset = cell.Activate(0, cell.Gate(x, 1) + cell.Gate(product, 1));
  const Value recalled = reset_last
                             ? reset * Plus(cell.Gate(product, 2), cell.state_bias)
                             : Plus(Matmul(reset * h, cell.Gate(cell.weights, 2)), cell.state_bias);
  return {(1 - update) * cell.Activate(1, cell.Gate(x, 2) + recalled) + update * h};
}

// The gates are in the order input, output, forget, cell.
Values LstmStep(const Cell& cell, Value x, const Values& states) {
  const Value gates = x + Matmul(states[0], cell.weights);
  const auto gate = [&](int k, Value memory) {
    return cell.Activate(0, Plus(cell.Gate(gates, k),
                                 cell.peepholes ? cell.Gate(cell.peepholes, k) * memory : Value()));
  };
  const Value input = gate(0, states[1]);
  const Value forget = cell.n.Flag("input_forget") ? 1 - input : gate(2, states[1]);
  const Value memory = forget * states[1] + input * cell.Activate(1, cell.Gate(gates, 3));
  return {gate(1, memory) * cell.activations[2](memory), memory};
}

// Each function takes from the lists of parameters only what it needs.
std::vector<Function> Activations(NodeReader& n, const Layer& layer, int directions) {
  std::vector<std::string> names =
      n.Has("activations") ? n.Strings("activations") : Join(layer.activations, layer.activations);
  if (names.size() < directions * layer.activations.size())
    Fail("it needs %d activations", directions * layer.activations.size());
  std::array<std::vector<double>, 2> lists;
  if (n.Has("activation_alpha")) lists[0] = n.Floats("activation_alpha");
  if (n.Has("activation_beta")) lists[1] = n.Floats("activation_beta");
  std::vector<Function> functions;
  for (const std::string& name : names) {
    const Activation& activation = FindActivation(name);
    std::vector<double> parameters = activation.defaults;
    for (size_t k = 0; k < parameters.size(); ++k) {
      if (lists[k].empty()) continue;
      parameters[k] = lists[k].front();
      lists[k].erase(lists[k].begin());
    }
    functions.emplace_back(
        [&activation, parameters](Value x) { return activation(x, parameters); });
  }
  return functions;
}

class Recurrence {
 public:
  Recurrence(NodeReader& n, Layer layer, Value input_weights, Value state_weights)
      : n_(n),
        layer_(std::move(layer)),
        input_weights_(Widen(input_weights)),
        state_weights_(Widen(state_weights)),
        direction_(n.Choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        activations_(Activations(n, layer_, directions_)),
        batch_first_(n.Flag("layout")) {
    n.RequireFloats(0);
    n.RequireRank(0, 3, 3);
    x_ = BatchSecond(Widen(n.In(0)));
    hidden_ = n.Has("hidden_size") ? n.Int("hidden_size") : state_weights.shape()[1];
    const Size& batch = x_.shape()[1];
    const Size width = layer_.gates * hidden_;
    RequireWeights(1, input_weights, x_.shape()[2]);
    RequireWeights(2, state_weights, hidden_);
    n.RequireShape(kBias, {directions_, 2 * width});
    n.RequireShape(kLengths, {batch});
    for (int k = 0; k < layer_.states; ++k) {
      n.RequireShape(kFirstState + k, batch_first_ ? Shape{batch, directions_, hidden_}
                                                   : Shape{directions_, batch, hidden_});
    }
    n.RequireShape(kPeepholes, {directions_, 3 * hidden_});
    if (n.In(kLengths)) lengths_ = Unsqueeze(CheckLengths(n.In(kLengths), x_.shape()[0]), 1);
  }

  Values Outputs() const {
    std::vector<Values> parts(1 + layer_.states);
    for (int way = 0; way < directions_; ++way) {
      const Values results = Run(way);
      parts[0].push_back(Unsqueeze(results.back(), 1));
      for (int k = 0; k < layer_.states; ++k) parts[1 + k].push_back(Unsqueeze(results[k], 0));
    }
    Values outputs = {batch_first_ ? MoveAxis(Concat(parts[0], 1), 2, 0) : Concat(parts[0], 1)};
    for (int k = 0; k < layer_.states; ++k) outputs.push_back(BatchSecond(Concat(parts[1 + k], 0)));
    for (Value& output : outputs) output = Cast(output, n_.In(0).dtype());
    return outputs;
  }

 private:
  Value BatchSecond(Value v) const { return batch_first_ ? SwapAxes(v, 0, 1) : v; }
  Value PartOf(int input, int way) const {
    return n_.In(input) ? Take(Widen(n_.In(input)), 0, way) : Value();
  }

  void RequireWeights(int input, Value weights, const Size& rows) const {
    const Shape shape = {directions_, rows, layer_.gates * hidden_};
    for (int axis = 0; axis < 3; ++axis) {
      n_.RequireEqual(weights.shape()[axis], shape[axis],
                      "%s does not suit %d direction(s), %s inputs and a hidden size of %s",
                      n_.Describe(input), directions_, ToString(rows), ToString(hidden_));
    }
  }

  // The last states, and then the outputs of all the steps.
  Values Run(int way) const {
    const bool backwards = way == 1 || direction_ == "reverse";
    const Size& steps = x_.shape()[0];
    const Size width = layer_.gates * hidden_;
    // The inputs of all the steps are multiplied at once. Only a GRU's last bias cannot join them.
    Value inputs = Matmul(x_, Take(input_weights_, 0, way));
    Value state_bias;
    if (const Value bias = PartOf(kBias, way)) {
      const Size apart = layer_.step == GruStep ? hidden_ : 0;
      inputs = inputs + (SliceAxis(bias, 0, 0, width) +
                         PadAxis(SliceAxis(bias, 0, width, width - apart), 0, 0, apart));
      if (apart != 0) state_bias = SliceAxis(bias, 0, 2 * width - apart, apart);
    }
    Values initial;
    for (int k = 0; k < layer_.states; ++k) {
      const Value given = n_.In(kFirstState + k);
      initial.push_back(given ? Take(BatchSecond(Widen(given)), 0, way)
                              : Zeros(n_.graph(), {x_.dtype(), {x_.shape()[1], hidden_}}));
    }
    const Value weights = Take(state_weights_, 0, way);
    const Value peepholes = PartOf(kPeepholes, way);
    const auto activations = std::span(activations_).subspan(way * layer_.activations.size());
    Values results =
        Repeat(n_.scope(), steps, initial, [&](Scope& scope, Value trip, const Values& states) {
          const Cell cell{n_,
                          hidden_,
                          activations,
                          scope.Capture(weights),
                          scope.Capture(state_bias),
                          scope.Capture(peepholes)};
          const Value time =
              backwards ? scope.known().Settle(SizeLike(trip, steps - 1) - trip) : trip;
          Values next = layer_.step(cell, RowOf(scope, inputs, time), states);
          if (!lengths_) return Trip{next, {next[0]}};
          const Value within = Less(time, scope.Capture(lengths_));
          const Value output = OnlyWhere(within, next[0]);
          for (int k = 0; k < layer_.states; ++k) next[k] = Where(within, next[k], states[k]);
          return Trip{next, {output}};
        });
    // ONNX Runtime gives an empty sequence a state of zeros.
    for (int k = 0; lengths_ && k < layer_.states; ++k)
      results[k] = OnlyWhere(Above(lengths_, 0), results[k]);
    if (backwards) results.back() = Flip(results.back(), 0);
    return results;
  }

  NodeReader& n_;
  Layer layer_;
  Value input_weights_, state_weights_;
  std::string direction_;
  int directions_;
  std::vector<Function> activations_;
  bool batch_first_;
  Value x_, lengths_;
  Size hidden_;
};

Value WeightsOf(NodeReader& n, int input) {
  n.RequireRank(input, 3, 3);
  return Transposed(n.In(input));
}

ImportFunction Recurrent(const Layer& layer) {
  return [=](NodeReader& n) {
    return Recurrence(n, layer, WeightsOf(n, 1), WeightsOf(n, 2)).Outputs();
  };
}

Layer LstmLayer() { return {4, 2, {"Sigmoid", "Tanh", "Tanh"}, LstmStep}; }

}  // namespace

Values Lstm(NodeReader& n, Value input_weights, Value state_weights) {
  return Recurrence(n, LstmLayer(), input_weights, state_weights).Outputs();
}

OperatorRows RecurrentOperators() {
  constexpr std::string_view kInputs = "X W R B? sequence_lens? initial_h?";
  return {
      {"GRU", 7, kInputs,
       "activation_alpha activation_beta activations clip direction hidden_size layout "
       "linear_before_reset",
       Recurrent({3, 1, {"Sigmoid", "Tanh"}, GruStep}), 2},
      {"LSTM", 7, "X W R B? sequence_lens? initial_h? initial_c? P?",
       "activation_alpha activation_beta activations clip direction hidden_size layout "
       "input_forget",
       Recurrent(LstmLayer()), 3},
      {"RNN", 7, kInputs,
       "activation_alpha activation_beta activations clip direction hidden_size layout",
       Recurrent({1, 1, {"Tanh"}, RnnStep}), 2},
  };
}

}  // namespace ferry::onnx_import
