#include "client/session.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/match.h"
#include "client/bench/measure.h"
#include "client/bench/records.h"
#include "client/module_cache.h"
#include "client/profile/profile.h"
#include "client/tune/records.h"
#include "common/file.h"
#include "common/hash.h"
#include "common/status.h"
#include "common/text.h"
#include "device_agents/runtime/bench.h"
#include "device_agents/runtime/state.h"

namespace ferry {
namespace {

// The result of `compile`, or nothing if it fails in a way whose stated cure is to fix the symbols.
template <typename Compile>
auto UnlessItNeedsSizes(const Compile& compile) -> std::optional<decltype(compile())> {
  try {
    return compile();
  } catch (const Error& error) {
    if (!absl::StrContains(error.what(), "--dim")) throw;
    return std::nullopt;
  }
}

bool MakesAssumptions(const proto::Manifest& manifest) {
  const proto::Variant& variant = manifest.variants(0);
  return manifest.checks_size() + variant.checks_size() > 0 ||
         std::ranges::any_of(variant.segments(), [](const proto::Segment& segment) {
           return segment.checks_size() > 0;
         });
}

}  // namespace

struct Session::Passkey {};

Session::Session(const Passkey&, std::unique_ptr<Device> device, SessionOptions options)
    : device_(std::move(device)), options_(std::move(options)) {}

absl::StatusOr<std::unique_ptr<Session>> Session::Create(Model model,
                                                         std::unique_ptr<Device> device,
                                                         SessionOptions options) {
  return Catch([&] {
    OrThrow(ParsePrecision(options.precision));
    CheckDims(model.interface.inputs, options.dims);
    auto session = std::make_unique<Session>(Passkey(), std::move(device), std::move(options));
    session->Adopt(std::move(model));
    return session;
  });
}

absl::StatusOr<Outputs> Session::Run(const Feeds& feeds, const std::vector<std::string>& fetched) {
  return Catch([&] {
    return options_.state.empty() ? RunOrRefit(*ProgramFor(feeds), feeds, {})
                                  : RunWithState(feeds, fetched);
  });
}

Outputs Session::RunWithState(Feeds feeds, const std::vector<std::string>& fetched) {
  const auto turn = StateTurn();
  const std::shared_ptr<const Program> program = TakeUpState(feeds);
  return RunOrRefit(*program, feeds, fetched);
}

Outputs Session::RunOrRefit(const Program& program, const Feeds& feeds,
                            const std::vector<std::string>& fetched) {
  try {
    return RunOn(program, feeds, fetched);
  } catch (const Error& error) {
    if (!source_ ||
        std::string_view(error.what()).find(Signature::kFailedCheck) == std::string::npos)
      throw;
    const CompileOptions options = ExactOptions(feeds);
    if (options.dims == options_.dims) throw;
    const std::shared_ptr<const Program> exact = ProgramWith(options);
    if (exact == nullptr || exact.get() == &program) throw;
    if (!options_.state.empty()) state_->MoveTo(exact->executable);
    return RunOn(*exact, feeds, fetched);
  }
}

Outputs Session::RunOn(const Program& program, const Feeds& feeds,
                       const std::vector<std::string>& fetched) {
  const RunResult result =
      OrThrow(program.executable->Run(InOrder(program.passed, feeds), options_.call));
  if (!options_.state.empty())
    state_->Advance(program.interface.outputs, OrThrow(program.Bind(feeds)));
  Outputs outputs = {.load = program.executable->load_report(), .device_time = result.device_time};
  for (size_t next = 0; const Port& output : program.interface.outputs) {
    const std::string* input = state_->InputFedBy(output.name);
    if (input == nullptr) {
      outputs.tensors.emplace_back(output.name, result.outputs.at(next++));
    } else if (std::ranges::count(fetched, output.name) != 0) {
      outputs.tensors.emplace_back(output.name, state_->Get(*input));
    }
  }
  return outputs;
}

std::shared_ptr<const Session::Program> Session::TakeUpState(Feeds& feeds) {
  state_->Exchange(feeds);
  std::shared_ptr<const Program> program = ProgramFor(feeds);
  state_->MoveTo(program->executable);
  return program;
}

std::unique_lock<std::timed_mutex> Session::StateTurn() {
  std::unique_lock turn(state_mutex_, std::defer_lock);
  while (!options_.state.empty() && !turn.try_lock_for(std::chrono::milliseconds(50)))
    StopIfCancelled();
  return turn;
}

absl::Status Session::ResetState() {
  return Catch([&] {
    const auto turn = StateTurn();
    state_->Reset();
  });
}

absl::Status Session::SetState(const Feeds& values) {
  return Catch([&] {
    const auto turn = StateTurn();
    state_->Set(values);
  });
}

absl::StatusOr<Tensor> Session::GetState(const std::string& input) {
  return Catch([&] {
    const auto turn = StateTurn();
    return state_->Get(input);
  });
}

absl::StatusOr<BenchReport> Session::Bench(Feeds feeds, const BenchOptions& options,
                                           const std::string& model, const std::string& label) {
  return Catch([&] {
    CheckBenchOptions(options);
    CheckLabel(label, "the label");
    if (!label.empty() && !options_.history) {
      Fail(
          "a session records its benchmarks only on a hub; give one as the server, or use `ferry "
          "bench --label`");
    }
    const auto turn = StateTurn();
    const auto [program, made_up] = ProgramToTime(feeds);
    const Workload work = {InOrder(program->passed, feeds), feeds, made_up, options_.state.size()};
    BenchReport report = {.model = model,
                          .precision = options_.precision,
                          .agent_version = options_.agent_version,
                          .module_hash = program->module_hash,
                          .compiler_version = program->compiler_version};
    Measure(*program->executable, device(), work, options, options_.call, report);
    if (options_.history) Record(*options_.history, report, label, program->module);
    return report;
  });
}

absl::StatusOr<proto::Profile> Session::Profile(Feeds feeds, int runs, const std::string& model) {
  return Catch([&] {
    const auto turn = StateTurn();
    const auto [program, made_up] = ProgramToTime(feeds);
    const LoadOptions load = {.threads = options_.load.threads,
                              .title = options_.load.title,
                              .cancelled = options_.call.cancelled};
    proto::Profile profile =
        TakeProfile({*device_, load, options_.call}, *program->executable, program->module.manifest,
                    InOrder(program->passed, feeds), runs);
    profile.set_model(Printable(model));
    if (!made_up.empty()) profile.add_warnings(MadeUpWarning(made_up));
    if (!options_.history) return profile;
    proto::Profile kept = profile;
    kept.set_model(options_.load.title.empty() ? "model" : options_.load.title);
    const absl::Status status = Catch([&] { options_.history->AddProfile(kept); });
    if (!status.ok())
      profile.add_warnings("the hub did not keep the profile: " + std::string(status.message()));
    return profile;
  });
}

std::pair<std::shared_ptr<const Session::Program>, std::vector<std::string>> Session::ProgramToTime(
    Feeds& feeds) {
  std::vector<Port> makeable = inputs();
  for (Port& input : makeable) {
    if (options_.state.contains(input.name)) input.default_value = Tensor();
  }
  std::vector<std::string> made_up = MakeUpInputs(makeable, feeds);
  return {options_.state.empty() ? ProgramFor(feeds) : TakeUpState(feeds), std::move(made_up)};
}

void Session::Adopt(Model model) {
  interface_ = std::move(model.interface);
  LinksOf(options_.state, interface_);
  if (const Module* module = std::get_if<Module>(&model.contents)) {
    options_.precision = OrThrow(PrecisionOf(*module, options_.precision));
    for (const std::string& tap : options_.taps) {
      if (FindPort(outputs(), tap) != nullptr) continue;
      Fail("a module gives only its outputs; to tap \"%s\", give the model that it came from", tap);
    }
    general_ = Load(*module, "");
  } else {
    AdoptSource(std::get<ModelSource>(model.contents));
  }
  if (general_) interface_.outputs = general_->interface.outputs;
  FixDims(interface_.inputs, options_.dims);
  FixDims(interface_.outputs, options_.dims);
  state_.emplace(options_.state, inputs(), options_.call);
}

void Session::AdoptSource(const ModelSource& source) {
  if (options_.exact_shapes) {
    source_ = source;
    return;
  }
  std::optional<Module> module;
  if (std::ranges::none_of(inputs(), &Port::needs_value)) {
    module = UnlessItNeedsSizes([&] { return Compiled(source, {.dims = options_.dims}); });
  }
  if (!module) {
    // A copy, since the file may be rewritten long before the last compile.
    source_ = {Bytes::CopyOf(source.contents.view()), source.path, source.derivation};
    return;
  }
  const proto::Manifest& manifest = module->manifest;
  if (MakesAssumptions(manifest)) {
    source_ = source;
    if (std::error_code ignored; std::filesystem::is_regular_file(source.path, ignored)) {
      source_->contents = {};
      file_hash_ = manifest.build().source_hash();
    }
  }
  general_ = Load(*module, "");
}

std::shared_ptr<const Session::Program> Session::ProgramFor(const Feeds& feeds) {
  SymbolValues sizes = CheckFeeds(inputs(), feeds);
  RequireAllInputs(inputs(), feeds);
  if (!source_) return general_;
  const auto suits = [&](const std::shared_ptr<const Program>& program) {
    return program && program->Bind(feeds).ok();
  };
  if (suits(general_)) return general_;

  CompileOptions options = {.dims = options_.dims, .fixed_inputs = FixedInputs(feeds)};
  if (!options_.exact_shapes && !options.fixed_inputs.empty()) {
    const auto for_all_sizes = UnlessItNeedsSizes([&] { return ProgramWith(options); });
    if (for_all_sizes && suits(*for_all_sizes)) return *for_all_sizes;
  }
  options.dims.merge(sizes);
  const std::shared_ptr<const Program> exact = ProgramWith(options);
  // Without the model, the general program's check says what is wrong with these sizes.
  return exact ? exact : general_;
}

std::shared_ptr<const Session::Program> Session::ProgramWith(const CompileOptions& options) {
  const std::string key = Fingerprint(options.dims, options.fixed_inputs);
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(programs_, key, &Program::key);
  if (found != programs_.end()) {
    programs_.splice(programs_.begin(), programs_, found);
    return programs_.front();
  }
  const std::optional<ModelSource> source = Source();
  if (!source) return nullptr;
  programs_.push_front(Load(Compiled(*source, options), key));
  if (programs_.size() > kMaxPrograms) programs_.pop_back();
  return programs_.front();
}

std::optional<ModelSource> Session::Source() const {
  if (!source_ || !file_hash_) return source_;
  const absl::StatusOr<Bytes> contents = MapFile(source_->path);
  if (!contents.ok() || Sha256(contents->view()) != file_hash_) return std::nullopt;
  return ModelSource{*contents, source_->path, source_->derivation};
}

Feeds Session::FixedInputs(const Feeds& feeds) const {
  Feeds fixed;
  for (const Port& input : inputs()) {
    // A copy, since the module may keep it as a constant.
    if (input.needs_value) fixed[input.name] = feeds.at(input.name).Copy();
  }
  return fixed;
}

CompileOptions Session::ExactOptions(const Feeds& feeds) const {
  CompileOptions options = {.dims = options_.dims, .fixed_inputs = FixedInputs(feeds)};
  options.dims.merge(CheckFeeds(inputs(), feeds));
  return Completed(std::move(options));
}

CompileOptions Session::Completed(CompileOptions options) const {
  options.targets = {TunedTarget(device())};
  options.precision = OrThrow(ParsePrecision(options_.precision));
  options.taps = options_.taps;
  options.on_progress = [this](const std::string& stage, int done, int total) {
    StopIfCancelled();
    if (options_.on_compile) options_.on_compile(stage, done, total);
  };
  return options;
}

Module Session::Compiled(const ModelSource& source, CompileOptions options) const {
  return OrThrow(CompileThroughCache(source, interface_.external_files,
                                     Completed(std::move(options)), device()));
}

std::shared_ptr<const Session::Program> Session::Load(const Module& module, std::string key) {
  LoadOptions options = options_.load;
  options.cancelled = options_.call.cancelled;
  options.on_upload = [&](int64_t sent_bytes, int64_t total_bytes) {
    StopIfCancelled();
    if (options_.load.on_upload) options_.load.on_upload(sent_bytes, total_bytes);
  };
  Signature signature = OrThrow(Signature::Parse(module));
  const ModelInterface interface{signature.inputs(), signature.outputs()};
  options.state = LinksOf(options_.state, interface);
  CheckLinks(interface.inputs, interface.outputs, options.state);
  std::vector<Port> passed = interface.inputs;
  std::erase_if(passed, [&](const Port& input) { return options_.state.contains(input.name); });
  std::shared_ptr<Executable> executable = OrThrow(device_->Load(module, options));
  for (const proto::Check& check : module.manifest.variants(0).checks()) signature.AddCheck(check);
  return std::make_shared<Program>(Program{
      std::move(key), interface, std::move(signature), std::move(executable), std::move(passed),
      ModuleHash(module.manifest), module.manifest.build().compiler_version(),
      options_.history ? module : Module{module.manifest}});
}

void Session::StopIfCancelled() const {
  if (options_.call.cancelled && options_.call.cancelled()) {
    throw Error(absl::StatusCode::kCancelled, "cancelled");
  }
}

}  // namespace ferry
