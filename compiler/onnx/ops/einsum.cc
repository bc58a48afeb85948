// Einsum, as sums and matrix products.

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {
namespace {

// A letter is its own code. The axes of an ellipsis are -1, -2..., from the last.
using Labels = std::vector<int>;

struct Factor {
  Value value;
  Labels labels;
};

bool Has(const Labels& labels, int label) { return std::ranges::count(labels, label) != 0; }

int PlaceOf(const Labels& labels, int label) {
  return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
}

int LettersIn(std::string_view term) {
  return static_cast<int>(std::ranges::count_if(term, absl::ascii_isalpha));
}

Labels ParseTerm(std::string_view term, int ellipsis) {
  Labels labels;
  const size_t dots = term.find("...");
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == dots) {
      for (int label = -ellipsis; label < 0; ++label) labels.push_back(label);
      i += 2;
    } else if (absl::ascii_isalpha(term[i])) {
      labels.push_back(term[i]);
    } else {
      Fail("\"%s\" in its equation must be letters, with at most one ellipsis", term);
    }
  }
  return labels;
}

// With no arrow: the ellipsis, and then the letters that come once, in order.
Labels ImplicitResult(const std::vector<Factor>& factors) {
  std::map<int, int> counts;
  for (const Factor& factor : factors) {
    for (const int label : factor.labels) ++counts[label];
  }
  Labels labels;
  for (const auto& [label, count] : counts) {
    if (label < 0 || count == 1) labels.push_back(label);
  }
  return labels;
}

// Drops the axes of size 1, which broadcast, and takes the diagonal where a label comes twice.
void Simplify(Factor& f) {
  for (int axis = f.value.rank() - 1; axis >= 0; --axis) {
    const int first = PlaceOf(f.labels, f.labels[axis]);
    const Size size = f.value.shape()[axis];
    if (size == 1) {
      f.value = Squeeze(f.value, axis);
    } else if (first != axis) {
      const Value pair = MoveAxis(f.value, axis, first + 1);
      const Value flat =
          Reshape(pair, Replace(Replace(pair.shape(), first + 1, {}), first, {size * size}));
      const Value places = Iota(flat.graph(), size);
      f.value = Gather(flat, places * SizeLike(places, size + 1), first);
    } else {
      continue;
    }
    f.labels = Replace(f.labels, axis, {});
  }
}

// The factor with an axis for each group of labels, summed over those that are in none.
Value Arranged(const Factor& f, const std::vector<Labels>& groups) {
  Permutation order;
  Shape shape;
  for (const Labels& group : groups) {
    shape.emplace_back(1);
    for (const int label : group) {
      if (!Has(f.labels, label)) continue;
      order.push_back(PlaceOf(f.labels, label));
      shape.back() = shape.back() * f.value.shape()[order.back()];
    }
  }
  std::vector<int> summed = IdentityOrder(f.value.rank());
  std::erase_if(summed, [&](int axis) { return Has(order, axis); });
  return Reshape(Transpose(Sum(f.value, summed), Join(order, summed)), shape);
}

using Sizes = std::map<int, Size>;

Factor Contract(const Factor& a, const Factor& b, const Labels& needed, const Sizes& sizes) {
  Labels batch;
  Labels rows;
  Labels inner;
  Labels columns;
  for (const int label : a.labels) {
    if (Has(b.labels, label)) {
      (Has(needed, label) ? batch : inner).push_back(label);
    } else if (Has(needed, label)) {
      rows.push_back(label);
    }
  }
  for (const int label : b.labels) {
    if (!Has(a.labels, label) && Has(needed, label)) columns.push_back(label);
  }
  const Value left = Arranged(a, {batch, rows, inner});
  const Value right = Arranged(b, {batch, inner, columns});
  const Labels labels = Join(Join(batch, rows), columns);
  Shape shape;
  for (const int label : labels) shape.push_back(sizes.at(label));
  return {Reshape(inner.empty() ? left * right : Matmul(left, right), shape), labels};
}

std::vector<Factor> ParseFactors(NodeReader& n, const std::string& text) {
  const std::vector<std::string> terms = absl::StrSplit(text, ',');
  if (terms.size() != n.inputs().size())
    Fail("its equation has %d operands, but it has %d inputs", terms.size(), n.inputs().size());
  std::vector<Factor> factors;
  for (const std::string& term : terms) {
    const Value x = n.In(factors.size());
    const Labels labels = ParseTerm(term, x.rank() - LettersIn(term));
    if (std::ssize(labels) != x.rank())
      Fail("\"%s\" in its equation does not suit %s", term, n.Describe(factors.size()));
    factors.push_back({Widen(x), labels});
  }
  return factors;
}

Sizes SizesOfLabels(NodeReader& n, const std::vector<Factor>& factors) {
  Sizes sizes;
  for (size_t k = 0; k < factors.size(); ++k) {
    for (int axis = 0; const Size& own : factors[k].value.shape()) {
      Size& size = sizes.emplace(factors[k].labels[axis++], own).first->second;
      if (size == 1) size = own;
      if (own != 1)
        n.RequireEqual(own, size, "axis %d of %s must have size %s", axis - 1, n.Describe(k),
                       ToString(size));
    }
  }
  return sizes;
}

Value ImportEinsum(NodeReader& n) {
  std::string equation = n.String("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::vector<Factor> factors = ParseFactors(n, equation.substr(0, arrow));
  const Sizes sizes = SizesOfLabels(n, factors);
  const Labels result =
      arrow == std::string::npos
          ? ImplicitResult(factors)
          : ParseTerm(equation.substr(arrow + 2), sizes.empty() ? 0 : -sizes.begin()->first);
  std::vector<Labels> axes;
  for (const int label : result) {
    if (!sizes.contains(label) || std::ranges::count(result, label) > 1) {
      Fail("each letter of the result in \"%s\" must come once there, and be in an operand",
           equation);
    }
    axes.push_back({label});
  }
  for (Factor& factor : factors) Simplify(factor);
  Factor product = factors[0];
  for (size_t k = 1; k < factors.size(); ++k) {
    Labels needed = result;
    for (size_t later = k + 1; later < factors.size(); ++later)
      needed = Join(needed, factors[later].labels);
    product = Contract(product, factors[k], needed, sizes);
  }
  return Cast(Arranged(product, axes), n.In(0).dtype());
}

}  // namespace

OperatorRows EinsumOperators() { return {{"Einsum", 12, "Inputs*", "equation", ImportEinsum}}; }

}  // namespace ferry::onnx_import
