// What the parts of ferry._native share: conversions between Python's values and ours, and calls
// made without the interpreter lock.

#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <string>
#include <utility>
#include <vector>

#include "common/size.h"
#include "common/status.h"
#include "common/tensor.h"

namespace ferry {
struct Model;
}  // namespace ferry

namespace ferry::python {

namespace nb = nanobind;

using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

// Names in a model need not be UTF-8. As with file names, stray bytes become lone surrogates.
nb::object ToText(const std::string& bytes, const char* errors = "surrogateescape");
std::string FromText(nb::handle text);
std::vector<std::string> FromTexts(const nb::list& texts);

// Points into the array, which must outlive it. `what` is for an error.
Tensor Borrow(const InputArray& array, const std::string& what);
// Shares the tensor's storage.
nb::object ToArray(Tensor tensor);

SymbolValues ToDims(const nb::dict& sizes);
// Ints, and strings for symbols and expressions.
nb::list ToList(const Shape& shape);

// Runs Python's signal handlers, and says whether one has raised an exception, such as Ctrl-C's.
// It is called between kernels, so it takes the interpreter lock only now and then.
bool SignalRaised();

// For CompileOptions::on_progress: throws Error if one has.
void StopOnSignal(const std::string& stage, int done, int total);

// Lets other Python threads run during `body`, which returns a status or a StatusOr.
template <typename Body>
auto Unlocked(Body body) {
  auto result = [&] {
    const nb::gil_scoped_release unlock;
    return body();
  }();
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return OrThrow(std::move(result));
}

// Adds the classes Graph and Value, and what works on them.
void DefineGraphs(nb::module_& native);
// Adds the methods that quantise a model.
void DefineQuantising(nb::class_<Model>& model);

}  // namespace ferry::python
