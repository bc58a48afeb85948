#include "compiler/graph/gradient.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/expand.h"
#include "compiler/graph/rewrite.h"

namespace ferry {
namespace {

constexpr size_t kMaxNamesListed = 20;

Value FindPort(const std::vector<Graph::Port>& ports, const std::string& name) {
  const auto found = std::ranges::find(ports, name, &Graph::Port::name);
  return found == ports.end() ? Value() : found->value;
}

std::string WeightName(const Node& node) {
  return node.Is("constant") ? Call(node).String("name") : "";
}

[[noreturn]] void RefuseName(const Graph& graph, const std::string& name) {
  std::vector<std::string> names;
  for (const Graph::Port& port : graph.inputs()) names.push_back(port.name);
  for (const auto& node : graph.nodes()) {
    if (!WeightName(*node).empty() && IsFloat(node->result().dtype()))
      names.push_back(WeightName(*node));
  }
  const size_t unlisted = names.size() - std::min(names.size(), kMaxNamesListed);
  names.resize(names.size() - unlisted);
  Fail("the model has no input or weight named \"%s\"; it has: %s%s", name,
       absl::StrJoin(names, ", "), unlisted == 0 ? "" : absl::StrFormat(", and %d more", unlisted));
}

// Adds to a graph of primitive operators the nodes that carry gradients from its outputs back.
class Backward {
 public:
  Backward(Graph& graph, const Values& sources)
      : graph_(graph), varies_(graph.nodes().size()), gradients_(graph.nodes().size()) {
    for (const Value& source : sources) varies_[source.node().id] = true;
    for (const auto& node : graph.nodes()) {
      const auto varies = [&](Value input) { return input && varies_[input.node().id]; };
      if (!node->op->flat && std::ranges::any_of(node->inputs, varies)) varies_[node->id] = true;
    }
  }

  // Adds `gradient` to what has reached `value`.
  void Receive(Value value, Value gradient) {
    if (!value || !gradient || !IsFloat(value.dtype()) || !varies_[value.node().id]) return;
    if (!value.node().op->gradient && !value.node().Is("input")) {
      Unsupported("%s has no gradient; cut the path through it with stop_gradient",
                  Describe(value.node()));
    }
    gradient = SumTo(gradient, value.shape());
    Value& total = gradients_[value.node().id];
    total = total ? total + gradient : gradient;
  }

  void Propagate() {
    for (size_t id = gradients_.size(); id-- > 0;) {
      const Node& node = *graph_.nodes()[id];
      if (!gradients_[id] || node.Is("input")) continue;
      graph_.set_origins(node.origins);
      const Values gradients = node.op->gradient(Call(node), gradients_[id]);
      for (size_t i = 0; i < std::min(gradients.size(), node.inputs.size()); ++i) {
        Receive(node.inputs[i], gradients[i]);
      }
    }
    graph_.set_origins({});
  }

  Value GradientOf(Value source) const {
    const Value gradient = gradients_[source.node().id];
    return gradient ? gradient : Zeros(graph_, source.type());
  }

 private:
  Graph& graph_;
  // For each node that the graph had at first, by id.
  std::vector<bool> varies_;
  Values gradients_;
};

// The name of the gradient of `name`, which none of `ports` may have.
std::string GradientName(const std::string& name, const std::vector<Graph::Port>& ports) {
  if (FindPort(ports, name + "_grad")) {
    Fail("the gradient of \"%s\" needs the name \"%s_grad\", which is taken; rename one of them",
         name, name);
  }
  return name + "_grad";
}

}  // namespace

Graph WithWeightsAsInputs(const Graph& old, const std::vector<std::string>& names) {
  std::multimap<std::string, Tensor> weights;
  for (const auto& node : old.nodes()) {
    if (!WeightName(*node).empty()) weights.emplace(WeightName(*node), *node->result().constant());
  }
  Graph graph = old.Clone();
  std::set<std::string> lifted;
  for (const std::string& name : names) {
    if (FindPort(graph.inputs(), name)) continue;
    const auto [first, last] = weights.equal_range(name);
    if (first == last) RefuseName(old, name);
    const Tensor& value = first->second;
    if (std::any_of(first, last, [&](const auto& other) { return other.second != value; })) {
      Fail("two weights that differ are named \"%s\"; rename one", name);
    }
    graph.AddInput(name, TypeOf(value), value);
    lifted.insert(name);
  }
  return Rewrite(graph, [&](Graph& into, const Node& node, const Values&) {
    const std::string name = WeightName(node);
    return !name.empty() && lifted.contains(name) ? Values{FindPort(into.inputs(), name)}
                                                  : Values();
  });
}

Graph Differentiate(const Graph& graph, const std::vector<std::string>& wrt) {
  if (wrt.empty()) Fail("wrt is empty; name at least one input or weight");
  std::set<std::string> seen;
  for (const std::string& name : wrt) {
    if (!seen.insert(name).second) Fail("wrt names \"%s\" twice", name);
  }
  Graph result = Legalize(WithWeightsAsInputs(graph, wrt));
  Values sources;
  for (const std::string& name : wrt) {
    const Value source = sources.emplace_back(FindPort(result.inputs(), name));
    if (!IsFloat(source.dtype())) {
      Fail("\"%s\" is %s, but only floats have gradients", name, ToString(source.type()));
    }
  }
  const auto is_float = [](const Graph::Port& port) { return IsFloat(port.value.dtype()); };
  if (std::ranges::none_of(result.outputs(), is_float)) {
    Fail("no output of the model holds floats, so none has a gradient");
  }

  Backward backward(result, sources);
  for (const Graph::Port& output : result.outputs()) {
    if (!is_float(output)) continue;
    backward.Receive(output.value, result.AddInput(GradientName(output.name, result.inputs()),
                                                   output.value.type()));
  }
  backward.Propagate();
  for (size_t i = 0; i < wrt.size(); ++i) {
    result.AddOutput(GradientName(wrt[i], result.outputs()), backward.GradientOf(sources[i]));
  }
  result.RemoveDeadNodes();
  return result;
}

}  // namespace ferry
