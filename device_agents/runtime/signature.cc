#include "device_agents/runtime/signature.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/status.h"

namespace ferry {
namespace {

Size ParseManifestSize(const std::string& text) {
  try {
    return ParseSize(text);
  } catch (const Error& error) {
    InvalidManifest(absl::StrFormat("\"%.100s\" is not a size (%s)", text, error.what()));
  }
}

Port ParseSpec(const proto::TensorSignature& tensor) {
  const std::optional<DType> dtype = ParseDType(tensor.dtype());
  if (!dtype) {
    InvalidManifest(
        absl::StrFormat("\"%s\" has the unknown type \"%s\"", tensor.name(), tensor.dtype()));
  }
  Port spec{tensor.name(), *dtype};
  for (const std::string& text : tensor.shape()) {
    spec.shape.push_back(ParseManifestSize(text));
    if (spec.shape.back().constant().value_or(0) < 0) {
      InvalidManifest(absl::StrFormat("\"%s\" has the dimension %s", tensor.name(), text));
    }
  }
  return spec;
}

void RequireCount(const std::vector<Port>& specs, size_t count) {
  if (count == specs.size()) return;
  const auto describe = [](std::string* out, const Port& spec) {
    absl::StrAppendFormat(out, "\"%s\" %s%s", spec.name, Name(spec.dtype), ToString(spec.shape));
  };
  Fail("the model takes %d input%s (%s), but was given %d", specs.size(),
       specs.size() == 1 ? "" : "s", absl::StrJoin(specs, ", ", describe), count);
}

void RequireTypeAndRank(const Port& spec, const Tensor& tensor) {
  if (tensor.dtype() != spec.dtype) {
    Fail("input \"%s\" has type %s, but the model expects %s", spec.name, Name(tensor.dtype()),
         Name(spec.dtype));
  }
  if (tensor.dims().size() != spec.shape.size()) {
    Fail("input \"%s\" has shape %s of rank %d, but the model expects %s of rank %d", spec.name,
         ToString(tensor.dims()), tensor.rank(), ToString(spec.shape), spec.shape.size());
  }
}

}  // namespace

Dims OutputDims(const Port& output, const SymbolValues& symbols) {
  Dims dims;
  for (const Size& size : output.shape) {
    const Size known = size.Substitute(symbols);
    if (DependsOnData(known))
      Fail("the shape of output \"%s\" depends on data, so only a run can tell it", output.name);
    dims.push_back(known.Evaluate(symbols));
  }
  if (std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; })) {
    Fail("the inputs are too small for the model: output \"%s\" %s would have shape %s",
         output.name, ToString(output.shape), ToString(dims));
  }
  return dims;
}

void InvalidManifest(const std::string& how) {
  Fail("the module is invalid: %s; recompile it", how);
}

absl::StatusOr<Signature> Signature::Parse(const proto::Manifest& manifest) {
  return Catch([&] { return Signature(manifest); });
}

absl::StatusOr<Signature> Signature::Parse(const Module& module) {
  return Catch([&] {
    Signature signature(module.manifest);
    for (int i = 0; i < module.manifest.inputs_size(); ++i) {
      if (!module.manifest.inputs(i).has_default_blob()) continue;
      const uint32_t blob = module.manifest.inputs(i).default_blob();
      Port& input = signature.inputs_[i];
      const std::optional<Dims> dims = ConstantDims(input.shape);
      if (!dims || blob >= module.blobs.size() ||
          std::cmp_not_equal(module.blobs[blob].size(), ByteCount(input.dtype, *dims))) {
        InvalidManifest(absl::StrFormat("the default of \"%s\" does not suit it", input.name));
      }
      input.default_value = Tensor(input.dtype, *dims, module.blobs[blob]);
    }
    return signature;
  });
}

Signature::Signature(const proto::Manifest& manifest) {
  for (const auto& input : manifest.inputs()) inputs_.push_back(ParseSpec(input));
  for (const auto& output : manifest.outputs()) outputs_.push_back(ParseSpec(output));
  for (const Port& input : inputs_) {
    for (const Size& dim : input.shape) {
      if (const auto symbol = dim.symbol()) symbols_.insert(*symbol);
    }
  }
  for (const auto* specs : {&inputs_, &outputs_}) {
    for (const Port& spec : *specs) {
      for (const Size& dim : spec.shape) {
        if (specs == &inputs_ || !DependsOnData(dim)) RequireKnownSymbols(dim);
      }
    }
  }
  for (const proto::Check& check : manifest.checks()) AddCheck(check);
}

void Signature::AddCheck(const proto::Check& check) {
  if (!proto::Check::Relation_IsValid(check.relation())) {
    InvalidManifest("a check has an unknown relation");
  }
  checks_.push_back({ReadSize(check.left()), check.relation() == proto::Check::EQUAL,
                     ReadSize(check.right()), check.reason()});
}

Size Signature::ReadSize(const std::string& text) const {
  Size size = ParseManifestSize(text);
  RequireKnownSymbols(size);
  return size;
}

void Signature::RequireKnownSymbols(const Size& size) const {
  std::set<std::string> used;
  size.CollectSymbols(used);
  for (const std::string& symbol : used) {
    if (!symbols_.contains(symbol)) {
      InvalidManifest(absl::StrFormat("no input gives the symbol \"%s\" a value", symbol));
    }
  }
}

absl::StatusOr<SymbolValues> Signature::Bind(std::span<const Tensor> inputs) const {
  return Catch([&] {
    RequireCount(inputs_, inputs.size());
    SymbolValues values;
    for (size_t i = 0; i < inputs.size(); ++i) {
      RequireTypeAndRank(inputs_[i], inputs[i]);
      for (int axis = 0; axis < inputs[i].rank(); ++axis) {
        const auto symbol = inputs_[i].shape[axis].symbol();
        if (symbol) values.try_emplace(*symbol, inputs[i].dims()[axis]);
      }
    }
    for (size_t i = 0; i < inputs.size(); ++i) RequireShape(i, inputs[i], values);
    for (const Check& check : checks_) RequirePasses(check, values);
    return values;
  });
}

void Signature::RequireShape(size_t input, const Tensor& tensor, const SymbolValues& values) const {
  const Port& spec = inputs_[input];
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t expected = spec.shape[axis].Evaluate(values);
    if (tensor.dims()[axis] == expected) continue;
    Fail("input \"%s\" has shape %s, but the model expects %s: dimension %d must be %d%s",
         spec.name, ToString(tensor.dims()), ToString(spec.shape), axis, expected,
         Origins({spec.shape[axis]}, values));
  }
}

void Signature::RequirePasses(const Check& check, const SymbolValues& values) const {
  const int64_t left = check.left.Evaluate(values);
  const int64_t right = check.right.Evaluate(values);
  if (check.equal ? left == right : left <= right) return;
  Fail("%s: %s: %s must %s %s%s", kFailedCheck, check.reason, ToString(check.left),
       check.equal ? "equal" : "be at most", ToString(check.right),
       Origins({check.left, check.right}, values));
}

// Says where the symbols of `sizes` got their values: ` (n is 3, from dimension 0 of input "x")`.
std::string Signature::Origins(const Shape& sizes, const SymbolValues& values) const {
  std::set<std::string> unexplained;
  for (const Size& size : sizes) size.CollectSymbols(unexplained);
  std::vector<std::string> origins;
  for (const Port& input : inputs_) {
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      const auto symbol = input.shape[axis].symbol();
      if (!symbol || unexplained.erase(*symbol) == 0) continue;
      origins.push_back(absl::StrFormat("%s is %d, from dimension %d of input \"%s\"", *symbol,
                                        values.at(*symbol), axis, input.name));
    }
  }
  return origins.empty() ? "" : " (" + absl::StrJoin(origins, "; ") + ")";
}

}  // namespace ferry
