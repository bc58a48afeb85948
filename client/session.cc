#include "client/session.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/module_cache.h"
#include "common/file.h"
#include "common/hash.h"
#include "common/status.h"
#include "device_agents/runtime/bench.h"
#include "device_agents/runtime/state.h"

namespace ferry {
namespace {

// Whole calls are timed after the samples: this many, or as many as start within the time.
constexpr size_t kEndToEndRuns = 21;
constexpr std::chrono::milliseconds kEndToEndTime(1000);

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

// The median time of a whole call, as its caller sees it. Each starts from the same state.
double EndToEndMilliseconds(Executable& executable, std::span<const Tensor> arguments, size_t links,
                            const CallOptions& options, size_t most_runs) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + kEndToEndTime;
  std::vector<double> times;
  std::vector<Tensor> state;
  while (state.size() < links)
    state.push_back(OrThrow(executable.ReadState(state.size(), options)));
  do {
    const Clock::time_point start = Clock::now();
    const RunResult result = OrThrow(executable.Run(arguments, options));
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    for (size_t link = 0; link < links; ++link)
      OrThrow(executable.WriteState(link, state[link], {.queue_timeout = options.queue_timeout}));
  } while (times.size() < most_runs && Clock::now() < deadline);
  return Median(times);
}

std::vector<std::string> Warnings(const std::vector<std::string>& made_up,
                                  const BenchReport& report, const BenchOptions& options) {
  std::vector<std::string> warnings;
  if (!made_up.empty()) {
    warnings.push_back(absl::StrFormat("made up seeded values for input%s \"%s\"",
                                       made_up.size() == 1 ? "" : "s",
                                       absl::StrJoin(made_up, "\", \"")));
  }
  const double doubt =
      std::max(report.median_ms - report.ci95_ms.low, report.ci95_ms.high - report.median_ms);
  if (options.runs == 0 && doubt > options.precision * report.median_ms) {
    warnings.push_back(absl::StrFormat("time ran out with the median known only to within %.1f%%",
                                       100 * doubt / report.median_ms));
  }
  return warnings;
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

absl::StatusOr<BenchReport> Session::Bench(Feeds feeds, const BenchOptions& options) {
  return Catch([&] {
    const auto turn = StateTurn();
    std::vector<Port> makeable = inputs();
    for (Port& input : makeable) {
      if (options_.state.contains(input.name)) input.default_value = Tensor();
    }
    const std::vector<std::string> made_up = MakeUpInputs(makeable, feeds);
    const std::shared_ptr<const Program> program =
        options_.state.empty() ? ProgramFor(feeds) : TakeUpState(feeds);
    Executable& executable = *program->executable;
    const std::vector<Tensor> arguments = InOrder(program->passed, feeds);
    const BenchResult result = OrThrow(executable.Bench(arguments, options, options_.call));

    const LoadReport& load = executable.load_report();
    BenchReport report = {
        .device = device().id(),
        .target = load.target,
        .precision = options_.precision,
        .threads = load.threads,
        .samples_ms = result.samples_ms,
        .median_ms = Median(result.samples_ms),
        .ci95_ms = MedianInterval95(result.samples_ms),
        .min_ms = Percentile(result.samples_ms, 0),
        .p90_ms = Percentile(result.samples_ms, 90),
        .p99_ms = Percentile(result.samples_ms, 99),
        .end_to_end_ms =
            EndToEndMilliseconds(executable, arguments, options_.state.size(), options_.call,
                                 std::min(kEndToEndRuns, result.samples_ms.size())),
        .load_ms = absl::ToDoubleMilliseconds(load.load_time),
        .first_run_ms = absl::ToDoubleMilliseconds(result.first_run),
        .peak_memory_bytes = result.peak_memory_bytes,
        .uploaded_bytes = load.uploaded_bytes,
    };
    for (const auto& [name, tensor] : feeds) report.shapes[name] = tensor.dims();
    report.warnings = Warnings(made_up, report, options);
    if (const auto warning = TimingWarning(device())) report.warnings.push_back(*warning);
    return report;
  });
}

// A module's precision was fixed when it was compiled.
void Session::AdoptPrecision(const Module& module) {
  constexpr std::string_view kPrefix = "precision=";
  std::string compiled = "fp32";
  for (const std::string& option : module.manifest.build().options()) {
    if (option.starts_with(kPrefix)) compiled = option.substr(kPrefix.size());
  }
  if (options_.precision != "fp32" && options_.precision != compiled) {
    Fail("the module was compiled for %s; to use %s, give the model that it came from", compiled,
         options_.precision);
  }
  options_.precision = compiled;
}

void Session::Adopt(Model model) {
  interface_ = std::move(model.interface);
  LinksOf(options_.state, interface_);
  if (const Module* module = std::get_if<Module>(&model.contents)) {
    AdoptPrecision(*module);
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
    source_ = {Bytes::CopyOf(source.contents.view()), source.path};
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
  return ModelSource{*contents, source_->path};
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
  options.targets = {OrThrow(TargetFor(device()))};
  options.precision = OrThrow(ParsePrecision(options_.precision));
  options.taps = options_.taps;
  options.on_progress = [this](const std::string& stage, int done, int total) {
    StopIfCancelled();
    if (options_.on_compile) options_.on_compile(stage, done, total);
  };
  return options;
}

Module Session::Compiled(const ModelSource& source, CompileOptions options) const {
  options = Completed(std::move(options));
  const ModuleCache cache(ModuleCache::DefaultFolder());
  const auto current_key = [&] {
    return ModuleCache::Key(source, interface_.external_files, options, device());
  };
  const std::optional<std::string> key = current_key();
  if (std::optional<Module> module = key ? cache.Find(*key) : std::nullopt) return *module;

  Module module = OrThrow(Compile(source, options));
  // If a file changed meanwhile, there is no telling which contents the compiler saw.
  if (key && key == current_key()) cache.Store(*key, module);
  return module;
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
  return std::make_shared<Program>(Program{std::move(key), interface, std::move(signature),
                                           std::move(executable), std::move(passed)});
}

void Session::StopIfCancelled() const {
  if (options_.call.cancelled && options_.call.cancelled()) {
    throw Error(absl::StatusCode::kCancelled, "cancelled");
  }
}

}  // namespace ferry
