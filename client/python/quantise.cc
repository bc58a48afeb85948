// Quantising, as methods of ferry._native.Model.

#include "client/quantise/quantise.h"

#include <nanobind/stl/optional.h>

#include "client/python/convert.h"
#include "client/quantise/sample_files.h"

namespace ferry::python {
namespace {

// For calls without the interpreter lock. What the iterator raises is left for Unlocked() to find.
Samples SamplesFrom(nb::handle iterator) {
  return [iterator, count = 0]() mutable -> std::optional<Sample> {
    const nb::gil_scoped_acquire lock;
    const nb::object arrays = nb::steal(PyIter_Next(iterator.ptr()));
    if (PyErr_Occurred() != nullptr) OrThrow(absl::CancelledError("cancelled"));
    if (!arrays.is_valid()) return std::nullopt;
    Sample sample = {absl::StrFormat("sample %d", count++)};
    for (const auto [key, array] : nb::borrow<nb::dict>(arrays)) {
      const std::string name = FromText(key);
      const std::string what = absl::StrFormat("%s: input \"%s\"", sample.name, name);
      sample.feeds[name] = Borrow(nb::cast<InputArray>(array), what).Copy();
    }
    return sample;
  };
}

// `given` is a path as bytes, or an iterator of dicts of arrays.
nb::tuple QuantiseModel(const Model& model, nb::handle given, const nb::dict& dims,
                        const nb::list& keep_float, std::optional<double> max_error) {
  const CompileOptions compile = {.dims = ToDims(dims), .on_progress = StopOnSignal};
  const QuantiseOptions options = {FromTexts(keep_float), max_error.value_or(kDefaultMaxError)};
  const Samples samples =
      nb::isinstance<nb::bytes>(given)
          ? SamplesIn(nb::borrow<nb::bytes>(given).c_str(), model.interface.inputs, compile.dims)
          : SamplesFrom(given);
  const auto [quantised, report] =
      Unlocked([&] { return Catch([&] { return Quantise(model, samples, options, compile); }); });
  return nb::make_tuple(quantised, ReportJson(report), ReportTable(report));
}

Model RequireQuantisedModel(const Model& model, const nb::dict& dims) {
  const CompileOptions compile = {.dims = ToDims(dims)};
  return Unlocked([&] { return Catch([&] { return RequireQuantised(model, compile); }); });
}

}  // namespace

void DefineQuantising(nb::class_<Model>& model) {
  using namespace nb::literals;  // NOLINT(google-build-using-namespace)
  model.def("quantize", QuantiseModel, "samples"_a, "dims"_a, "keep_float"_a, "max_error"_a.none())
      .def("require_quantized", RequireQuantisedModel);
}

}  // namespace ferry::python
