// ferry._native: the client library as Python sees it. The package around it checks the types of
// arguments and gives the results their public form.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "absl/time/clock.h"
#include "client/fleet.h"
#include "client/json.h"
#include "client/session.h"
#include "common/module_file.h"
#include "common/status.h"
#include "common/version.h"

namespace ferry {
namespace {

namespace nb = nanobind;

using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

// Names in a model need not be UTF-8. As with file names, stray bytes become lone surrogates.
nb::object ToText(const std::string& bytes, const char* errors = "surrogateescape") {
  return nb::bytes(bytes.data(), bytes.size()).attr("decode")("utf-8", errors);
}

std::string FromText(nb::handle text) {
  const auto bytes = nb::cast<nb::bytes>(text.attr("encode")("utf-8", "surrogateescape"));
  return {bytes.c_str(), bytes.size()};
}

nb::dlpack::dtype DlpackType(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = IsFloat(dtype)      ? Code::Float
                    : IsSigned(dtype)   ? Code::Int
                    : IsUnsigned(dtype) ? Code::UInt
                                        : Code::Bool;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * ByteWidth(dtype)), 1};
}

// Feeds that point into NumPy's arrays, which they keep alive. Make and destroy them under the
// interpreter lock.
class BorrowedFeeds {
 public:
  explicit BorrowedFeeds(const nb::dict& arrays) {
    for (const auto [name, value] : arrays) {
      const InputArray& array = arrays_.emplace_back(nb::cast<InputArray>(value));
      const auto* dtype = std::ranges::find(kAllDTypes, array.dtype(), DlpackType);
      if (dtype == kAllDTypes.end()) Fail("input \"%s\" has an unsupported type", FromText(name));
      const Dims dims(array.shape_ptr(), array.shape_ptr() + array.ndim());
      feeds_[FromText(name)] = Tensor(*dtype, dims, Bytes(array.data(), array.nbytes(), nullptr));
    }
  }

  const Feeds& get() const { return feeds_; }

 private:
  std::vector<InputArray> arrays_;
  Feeds feeds_;
};

// Shares the tensor's storage.
nb::object ToArray(Tensor tensor) {
  const std::vector<size_t> shape(tensor.dims().begin(), tensor.dims().end());
  const nb::capsule owner(new Bytes(tensor.bytes()),
                          [](void* bytes) noexcept { delete static_cast<Bytes*>(bytes); });
  return nb::ndarray<nb::numpy>(tensor.mutable_data(), shape.size(), shape.data(), owner, nullptr,
                                DlpackType(tensor.dtype()))
      .cast();
}

SymbolValues ToDims(const nb::dict& sizes) {
  SymbolValues dims;
  for (const auto [name, size] : sizes) dims[FromText(name)] = nb::cast<int64_t>(size);
  return dims;
}

nb::list ToPorts(const std::vector<Port>& ports) {
  nb::list result;
  for (const Port& port : ports) {
    nb::list shape;
    for (const Size& size : port.shape) {
      shape.append(size.constant() ? nb::cast(*size.constant())
                                   : ToText(size.symbol().value_or(ToString(size))));
    }
    result.append(nb::make_tuple(ToText(port.name), shape, Name(port.dtype)));
  }
  return result;
}

// Runs Python's signal handlers, and says whether one has raised an exception, such as Ctrl-C's.
// It is called between kernels, so it takes the interpreter lock only now and then.
bool SignalRaised() {
  thread_local absl::Time next_look;
  if (absl::Now() < next_look) return false;
  const nb::gil_scoped_acquire lock;
  if (PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0) return true;
  next_look = absl::Now() + absl::Milliseconds(100);
  return false;
}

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

void RaiseFerryError(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("ferry._error").attr("Error");
    const nb::object instance =
        type(ToText(error.what(), "backslashreplace"), absl::StatusCodeToString(error.code()));
    PyErr_SetObject(type.ptr(), instance.ptr());
  }
}

Model CompileNamed(const Model& model, const std::vector<std::string>& targets,
                   const nb::dict& dims, const std::string& precision) {
  CompileOptions options = {.precision = OrThrow(ParsePrecision(precision)), .dims = ToDims(dims)};
  options.on_progress = [](const std::string&, int, int) {
    if (SignalRaised()) OrThrow(absl::CancelledError("cancelled"));
  };
  return OrThrow(ModelOf(Unlocked([&] { return CompileModel(model, targets, options); })));
}

std::unique_ptr<Session> OpenSession(const Model& model, const std::string& selector,
                                     const std::optional<std::string>& server, int threads,
                                     const nb::dict& dims, const std::string& precision,
                                     double timeout, double queue_timeout) {
  const SessionOptions options = {.dims = ToDims(dims),
                                  .precision = precision,
                                  .load = {.threads = threads},
                                  .call = {.timeout = absl::Seconds(timeout),
                                           .queue_timeout = absl::Seconds(queue_timeout),
                                           .cancelled = SignalRaised}};
  const std::string address = server.value_or(DefaultServer());
  std::unique_ptr<Device> device =
      Unlocked([&] { return OpenDevice(address, selector, {.cancelled = SignalRaised}); });
  return Unlocked([&] { return Session::Create(model, std::move(device), options); });
}

nb::list Run(Session& session, const nb::dict& arrays) {
  const BorrowedFeeds feeds(arrays);
  const Outputs outputs = Unlocked([&] { return session.Run(feeds.get()); });
  nb::list result;
  for (const auto& [name, tensor] : outputs.tensors) result.append(ToArray(tensor));
  return result;
}

std::string Bench(Session& session, const nb::dict& arrays, int runs, nb::handle model_name) {
  const BorrowedFeeds feeds(arrays);
  BenchReport report = Unlocked([&] { return session.Bench(feeds.get(), {.runs = runs}); });
  report.model = FromText(model_name);
  return BenchJson({report});
}

void Define(nb::module_& native) {
  using Path = std::filesystem::path;
  using namespace nb::literals;  // NOLINT(google-build-using-namespace)
  // A daemon thread may still hold a session when the interpreter exits.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(RaiseFerryError);
  native.attr("version") = Version();

  nb::class_<Model>(native, "Model")
      .def_static("open",
                  [](const Path& path) { return Unlocked([&] { return OpenModel(path); }); })
      .def_static("parse",
                  [](const nb::bytes& bytes) {
                    const std::string_view contents(bytes.c_str(), bytes.size());
                    return Unlocked([&] { return ParseModel(contents); });
                  })
      .def("compile", CompileNamed)
      .def("save", [](const Model& model, const Path& path) {
        Unlocked([&] { return SaveModule(std::get<Module>(model.contents), path); });
      });

  nb::class_<Session>(native, "Session")
      .def_static("open", OpenSession, "model"_a, "device"_a, "server"_a.none(), "threads"_a,
                  "dims"_a, "precision"_a, "timeout"_a, "queue_timeout"_a)
      .def("device", [](const Session& session) { return ToText(session.device().id()); })
      .def("inputs", [](const Session& session) { return ToPorts(session.inputs()); })
      .def("outputs", [](const Session& session) { return ToPorts(session.outputs()); })
      .def("run", Run)
      .def("bench", Bench);
}

}  // namespace
}  // namespace ferry

NB_MODULE(_native, native) { ferry::Define(native); }
