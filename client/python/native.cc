// ferry._native: the client library as Python sees it. The package around it checks the types of
// arguments and gives the results their public form.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "client/bench/formats.h"
#include "client/fleet.h"
#include "client/history.h"
#include "client/profile/profile.h"
#include "client/python/convert.h"
#include "client/session.h"
#include "common/module_file.h"
#include "common/status.h"
#include "common/text.h"
#include "common/version.h"

namespace ferry::python {
namespace {

// Feeds that point into NumPy's arrays, which they keep alive. Make and destroy them under the
// interpreter lock.
class BorrowedFeeds {
 public:
  explicit BorrowedFeeds(const nb::dict& arrays) {
    for (const auto [name, value] : arrays) {
      const InputArray& array = arrays_.emplace_back(nb::cast<InputArray>(value));
      feeds_[FromText(name)] = Borrow(array, absl::StrFormat("input \"%s\"", FromText(name)));
    }
  }

  const Feeds& get() const { return feeds_; }

 private:
  std::vector<InputArray> arrays_;
  Feeds feeds_;
};

nb::list ToPorts(const std::vector<Port>& ports) {
  nb::list result;
  for (const Port& port : ports) {
    result.append(nb::make_tuple(ToText(port.name), ToList(port.shape), Name(port.dtype),
                                 port.default_value.has_value()));
  }
  return result;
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
  const CompileOptions options = {.precision = OrThrow(ParsePrecision(precision)),
                                  .dims = ToDims(dims),
                                  .on_progress = StopOnSignal};
  return OrThrow(ModelOf(Unlocked([&] { return CompileModel(model, targets, options); })));
}

std::unique_ptr<Session> OpenSession(const Model& model, const std::string& selector,
                                     const std::optional<std::string>& server, int threads,
                                     const nb::dict& dims, const std::string& precision,
                                     double timeout, double queue_timeout, const nb::dict& state,
                                     const std::string& token, const std::vector<std::string>& tls,
                                     nb::handle title) {
  SessionOptions options = {.dims = ToDims(dims),
                            .precision = precision,
                            .load = {.threads = threads, .title = Printable(FromText(title))},
                            .call = {.timeout = absl::Seconds(timeout),
                                     .queue_timeout = absl::Seconds(queue_timeout),
                                     .cancelled = SignalRaised}};
  for (const auto [input, output] : state) options.state[FromText(input)] = FromText(output);
  const Login login = {.address = server.value_or(DefaultServer()),
                       .token = token,
                       .tls = {tls.at(0), tls.at(1), tls.at(2)},
                       .hooks = {.cancelled = SignalRaised}};
  const auto open_device = [&] {
    const std::unique_ptr<Server> fleet = OrThrow(OpenFleet(login));
    const Match match = OrThrow(SelectOne(*fleet, selector));
    options.agent_version = match.version;
    if (fleet->is_hub()) options.history = OpenHistory(*fleet, SignalRaised);
    return fleet->Open(match.device);
  };
  std::unique_ptr<Device> device = Unlocked([&] { return Catch(open_device); });
  return Unlocked([&] { return Session::Create(model, std::move(device), options); });
}

// Gives None for an output that is state, unless it is among `fetched`.
nb::list Run(Session& session, const nb::dict& arrays, const nb::list& fetched) {
  const BorrowedFeeds feeds(arrays);
  const std::vector<std::string> names = FromTexts(fetched);
  const Outputs outputs = Unlocked([&] { return session.Run(feeds.get(), names); });
  nb::list result;
  for (auto next = outputs.tensors.begin(); const Port& output : session.outputs()) {
    const bool came = next != outputs.tensors.end() && next->first == output.name;
    result.append(came ? ToArray((next++)->second) : nb::none());
  }
  return result;
}

void SetState(Session& session, const nb::dict& arrays) {
  const BorrowedFeeds values(arrays);
  Unlocked([&] { return session.SetState(values.get()); });
}

nb::object GetState(Session& session, nb::handle name) {
  const std::string input = FromText(name);
  return ToArray(Unlocked([&] { return session.GetState(input); }));
}

std::string Bench(Session& session, const nb::dict& arrays, int runs, double rate, double duration,
                  nb::handle model_name, nb::handle label_text) {
  const BorrowedFeeds feeds(arrays);
  const BenchOptions options = {.runs = runs, .rate_hz = rate, .duration = absl::Seconds(duration)};
  const std::string model = FromText(model_name);
  const std::string label = FromText(label_text);
  return FormatReports(
      {Unlocked([&] { return session.Bench(feeds.get(), options, model, label); })}, Format::kJson);
}

std::string Profile(Session& session, const nb::dict& arrays, int runs, nb::handle model_name) {
  const BorrowedFeeds feeds(arrays);
  const std::string model = FromText(model_name);
  return ProfileJson(Unlocked([&] { return session.Profile(feeds.get(), runs, model); }));
}

void Define(nb::module_& native) {
  using Path = std::filesystem::path;
  using namespace nb::literals;  // NOLINT(google-build-using-namespace)
  // A daemon thread may still hold a session when the interpreter exits.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(RaiseFerryError);
  native.attr("version") = Version();

  nb::class_<Model> models(native, "Model");
  DefineQuantising(models);
  models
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
                  "dims"_a, "precision"_a, "timeout"_a, "queue_timeout"_a, "state"_a, "token"_a,
                  "tls"_a, "title"_a)
      .def("device", [](const Session& session) { return ToText(session.device().id()); })
      .def("inputs", [](const Session& session) { return ToPorts(session.inputs()); })
      .def("outputs", [](const Session& session) { return ToPorts(session.outputs()); })
      .def("run", Run)
      .def("bench", Bench)
      .def("profile", Profile)
      .def("reset", [](Session& session) { Unlocked([&] { return session.ResetState(); }); })
      .def("set_state", SetState)
      .def("get_state", GetState);

  DefineGraphs(native);
}

}  // namespace
}  // namespace ferry::python

NB_MODULE(_native, native) { ferry::python::Define(native); }
