#include "common/arrays/feeds.h"

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/hash.h"
#include "common/status.h"

namespace ferry {
namespace {

// A symbol's size, and the input that it was first seen in.
struct Binding {
  int64_t size;
  const Port* input;
};

[[noreturn]] void Mismatch(const Port& input, const Tensor& given, const std::string& hint = "") {
  Fail("input \"%s\" must be %s%s, but it is %s%s%s", input.name, Name(input.dtype),
       ToString(input.shape), Name(given.dtype()), ToString(given.dims()), hint);
}

void CheckFeed(const Port& input, const Tensor& given, std::map<std::string, Binding>& bindings) {
  if (given.dtype() != input.dtype || given.dims().size() != input.shape.size()) {
    Mismatch(input, given);
  }
  for (int axis = 0; axis < given.rank(); ++axis) {
    const int64_t size = given.dims()[axis];
    if (input.shape[axis].constant().value_or(size) != size) Mismatch(input, given);
    if (const std::optional<std::string> symbol = input.shape[axis].symbol()) {
      const Binding& first = bindings.try_emplace(*symbol, Binding{size, &input}).first->second;
      if (first.size == size) continue;
      Mismatch(input, given,
               absl::StrFormat("; dimension \"%s\" is %d in input \"%s\"", *symbol, first.size,
                               first.input->name));
    }
  }
}

Dims SizesOf(const Port& input, const SymbolValues& sizes) {
  for (const std::string& symbol : SymbolsOf({input})) {
    if (sizes.contains(symbol)) continue;
    Fail("dimension \"%s\" of input \"%s\" has no size; pass --dim %s=N or an --input", symbol,
         input.name, symbol);
  }
  Dims dims;
  for (const Size& size : input.shape) dims.push_back(size.Evaluate(sizes));
  return dims;
}

Tensor MakeUp(const Port& input, Dims dims, std::mt19937& random) {
  Tensor tensor(input.dtype, std::move(dims));
  const bool is_mask =
      input.dtype == DType::kBool || absl::StrContains(absl::AsciiStrToLower(input.name), "mask");
  const int64_t elements = tensor.elements();
  for (int64_t i = 0; i < elements; ++i) {
    if (IsFloat(input.dtype) && !is_mask) {
      // Steps of 1/1024 are exact, and never subnormal, in every float type.
      tensor.SetDouble(i, static_cast<double>(random() % 1024 + 1) / 1024);
    } else {
      tensor.SetInt(i, is_mask ? 1 : 0);
    }
  }
  return tensor;
}

}  // namespace

const Port* FindPort(const std::vector<Port>& ports, const std::string& name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found == ports.end() ? nullptr : &*found;
}

const Port& InputNamed(const std::vector<Port>& inputs, const std::string& name) {
  if (const Port* input = FindPort(inputs, name)) return *input;
  Fail("the model has no input \"%s\"; its inputs are: %s", name, Describe(inputs));
}

std::string Describe(const std::vector<Port>& ports) {
  if (ports.empty()) return "none";
  return absl::StrJoin(ports, ", ", [](std::string* text, const Port& port) {
    absl::StrAppendFormat(text, "\"%s\" %s%s", port.name, Name(port.dtype), ToString(port.shape));
  });
}

std::set<std::string> SymbolsOf(const std::vector<Port>& ports) {
  std::set<std::string> symbols;
  for (const Port& port : ports) {
    for (const Size& size : port.shape) size.CollectSymbols(symbols);
  }
  return symbols;
}

SymbolValues ParseDims(const std::vector<std::string>& flags) {
  SymbolValues dims;
  for (const std::string& flag : flags) {
    const size_t equals = flag.rfind('=');
    int64_t size = 0;
    if (equals == std::string::npos || !absl::SimpleAtoi(flag.substr(equals + 1), &size) ||
        size < 0) {
      Fail("--dim takes NAME=N, where N is a whole number, 0 or more; \"%s\" is not that", flag);
    }
    const std::string name = flag.substr(0, equals);
    if (dims.try_emplace(name, size).first->second != size) {
      Fail("--dim gives dimension \"%s\" two sizes, %d and %d", name, dims[name], size);
    }
  }
  return dims;
}

void CheckDims(const std::vector<Port>& inputs, const SymbolValues& dims) {
  const std::set<std::string> symbols = SymbolsOf(inputs);
  for (const auto& [name, size] : dims) {
    if (!symbols.contains(name)) {
      Fail("the model has no dimension \"%s\"; its inputs are: %s", name, Describe(inputs));
    }
    if (size < 0) Fail("dimension \"%s\" cannot have the negative size %d", name, size);
  }
}

void FixDims(std::vector<Port>& ports, const SymbolValues& dims) {
  for (Port& port : ports) {
    for (Size& size : port.shape) size = size.Substitute(dims);
  }
}

SymbolValues CheckFeeds(const std::vector<Port>& inputs, const Feeds& feeds) {
  for (const auto& [name, tensor] : feeds) InputNamed(inputs, name);
  std::map<std::string, Binding> bindings;
  for (const Port& input : inputs) {
    const auto feed = feeds.find(input.name);
    if (feed != feeds.end()) CheckFeed(input, feed->second, bindings);
  }
  SymbolValues sizes;
  for (const auto& [symbol, binding] : bindings) sizes[symbol] = binding.size;
  return sizes;
}

void RequireAllInputs(const std::vector<Port>& inputs, const Feeds& feeds) {
  std::vector<Port> missing;
  for (const Port& input : inputs) {
    if (!feeds.contains(input.name) && !input.default_value) missing.push_back(input);
  }
  if (missing.empty()) return;
  Fail("missing input%s: %s", missing.size() == 1 ? "" : "s", Describe(missing));
}

std::vector<Tensor> InOrder(const std::vector<Port>& inputs, const Feeds& feeds) {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.size());
  for (const Port& input : inputs) {
    const auto feed = feeds.find(input.name);
    tensors.push_back(feed != feeds.end() ? feed->second : input.default_value.value());
  }
  return tensors;
}

std::vector<std::string> MakeUpInputs(const std::vector<Port>& inputs, Feeds& feeds) {
  const SymbolValues sizes = CheckFeeds(inputs, feeds);
  std::mt19937 random;
  std::vector<std::string> made_up;
  for (const Port& input : inputs) {
    if (feeds.contains(input.name) || input.default_value) continue;
    if (input.needs_value) {
      Fail("the value of input \"%s\" decides a shape, so it cannot be made up; pass an --input",
           input.name);
    }
    feeds[input.name] = MakeUp(input, SizesOf(input, sizes), random);
    made_up.push_back(input.name);
  }
  return made_up;
}

std::string Fingerprint(const SymbolValues& dims, const Feeds& feeds) {
  std::string text;
  for (const auto& [name, size] : dims) absl::StrAppendFormat(&text, "%s=%d;", Sha256(name), size);
  for (const auto& [name, tensor] : feeds) {
    absl::StrAppendFormat(&text, "%s:%s%s%s;", Sha256(name), Name(tensor.dtype()),
                          ToString(tensor.dims()), Sha256(tensor.bytes().view()));
  }
  return Sha256(text);
}

}  // namespace ferry
