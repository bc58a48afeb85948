// The `ferry` program: its command line, its help, and its exit status.

#include <CLI/CLI.hpp>
#include <cstdio>

#include "client/cli/command_builder.h"
#include "client/cli/commands.h"
#include "client/cli/completion.h"
#include "client/cli/interrupt.h"
#include "client/fleet.h"
#include "common/exit_status.h"
#include "common/status.h"
#include "common/version.h"

namespace ferry::cli {
namespace {

void AddModelCommands(CLI::App& app, Flags& flags, Command& chosen) {
  const auto add = Adder(app, flags, chosen);
  auto compile = add("compile", CompileCommand, "Compile a model into a .ferry module",
                     "  ferry compile resnet50.onnx\n"
                     "  ferry compile bert.onnx -o bert.ferry --dim batch=1 --target x86-64-v3");
  compile.Model("An ONNX file or a .fg graph");
  compile.Option("-o,--output", flags.output, "OUT.ferry", "Default: the model's name, here");
  compile.Targets();
  compile.Compiles();
  compile.Images();
  compile.Taps();
  compile.Option("--dump", flags.dump, "DIR", "Write the IR after each pass, and each kernel");

  auto run =
      add("run", RunCommand, "Run a model once on a device",
          "  ferry run resnet50.onnx --input photo.npy --device vulkan --check\n"
          "  ferry run resnet50.onnx --input cat.jpg --resize 256 --top 5 --labels classes.txt \\\n"
          "      --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225\n"
          "  ferry run bert.ferry --server board:7070 --input tokens.npz --output out.npz");
  run.Model("An ONNX file, a .fg graph or a .ferry module");
  run.Inputs();
  run.Option("-o,--output", flags.output, "OUT.npz", "Save the outputs (default: sum them up)");
  run.Option("--top", flags.top, "K", "List the K highest scores of each output")
      ->check(AboveZero());
  run.Option("--labels", flags.labels, "FILE", "The classes' names: one on each line, or JSON");
  run.Checks();
  run.Taps();
  run.Compiles();
  run.Device("An id, a kind, an agent or labels (default: cpu)")->expected(1);
  run.Executes();

  auto inspect = add("inspect", InspectCommand, "Show a module's signature, build and kernels",
                     "  ferry inspect resnet50.ferry\n"
                     "  ferry inspect bert.onnx --dim batch=1 --json");
  inspect.Model("A .ferry module, or a model to compile first");
  inspect.Targets();
  inspect.Compiles();
  inspect.Images();
  inspect.Taps();
  inspect.Json();

  auto ops =
      add("ops", OpsCommand, "List the operators that graphs are built from, or describe one",
          "  ferry ops\n"
          "  ferry ops conv2d --json");
  ops.Option("NAME", flags.op, " ", "An operator");
  ops.Json();
}

void AddBenchCommands(CLI::App& app, Flags& flags, Command& chosen) {
  const auto add = Adder(app, flags, chosen);
  auto bench = add("bench", BenchCommand, "Time models on devices",
                   "  ferry bench resnet50.onnx --server hub:7070 --device all\n"
                   "  ferry bench old.onnx new.onnx --dim batch=1 --threads 2 --json\n"
                   "  ferry bench detector.onnx --server ssh://pi@board --rate 30 --duration 600\n"
                   "  ferry bench resnet50.onnx --baseline main --max-slowdown 5");
  BenchFlags& timing = flags.bench;
  bench.Models("ONNX files, .fg graphs or .ferry modules");
  bench.Inputs();
  bench.Option("--runs", flags.runs, "N", "Take N samples (default: until the median is sure)")
      ->check(AboveZero());
  bench.Option("--duration", timing.duration, "SECONDS", "Or take samples for this long")
      ->check(AboveZero());
  bench
      .Option("--rate", timing.rate, "HZ", "Start this many runs a second (default: back to back)")
      ->check(AboveZero());
  bench.Switch("--no-check", timing.check, false,
               "Do not compare the outputs with the reference's");
  bench
      .Switch("--compare", timing.compare, true,
              "Time each model in turns with the first (default: if there are two)")
      ->excludes(bench.Switch("--no-compare", timing.compare, false,
                              "Time nothing in turns but baselines"));
  bench.Compiles();
  bench.Device("An id, a kind, an agent, labels or all (default: cpu); repeatable");
  bench.Executes();
  bench.Formats();
  for (CLI::Option* option : {
           bench.Option("--label", timing.label, "TEXT",
                        "Record the results under this, as its baseline"),
           bench.Option("--baseline", timing.baseline, "LABEL",
                        "Fail if slower than this label's module"),
           bench.Option("--max-slowdown", timing.max_slowdown, "PCT",
                        "By more than this (default: 2)"),
           bench.Switch("--allow-missing", timing.allow_missing, true,
                        "Do not fail for a missing baseline or an offline device"),
       }) {
    option->group("History");
  }

  CLI::Option* served = bench.Option("--served", flags.serving.name, "NAME",
                                     "In place of a MODEL, send requests to this one of the hub's");
  bench.Exclude(served, {"MODEL", "--device", "--threads", "--precision", "--calibrate", "--rate",
                         "--compare", "--label", "--baseline", "--timeout", "--queue-timeout"});
  bench.Option("--concurrency", flags.serving.concurrency, "N", "From N clients (default: 1)")
      ->check(CLI::Range(1, 4096))
      ->needs(served->group("Serving"))
      ->group("Serving");

  auto history = add("history", HistoryCommand, "List past benchmarks, the newest first",
                     "  ferry history --model resnet50.onnx --device rpi5/cpu:0\n"
                     "  ferry history --server hub:7070 --label main --format csv");
  HistoryFlags& filter = flags.history;
  history.Option("--model", filter.model, "NAME", "Only those of a file of this name");
  history.Option("--device", filter.device, "ID", "Only those on this device");
  history.Option("--label", filter.label, "TEXT", "Only those with this label");
  history.Option("--limit", filter.limit, "N", "At most N (default: 50 in a table, else all)")
      ->check(AboveZero());
  history.Server();
  history.Formats();
}

void AddSpeedCommands(CLI::App& app, Flags& flags, Command& chosen) {
  const auto add = Adder(app, flags, chosen);
  auto profile = add("profile", ProfileCommand, "Show where a model's time goes, kernel by kernel",
                     "  ferry profile resnet50.onnx --server board:7070\n"
                     "  ferry profile bert.onnx --dim batch=1 --dim length=128 --trace bert.json");
  profile.Model("An ONNX file, a .fg graph or a .ferry module");
  profile.Inputs();
  profile.Option("--runs", flags.runs, "N", "Time N runs (default: 2 seconds of them)")
      ->check(AboveZero());
  profile.Switch("--all", flags.all, true, "List every kernel in order (default: the slowest 20)");
  profile.Option("--trace", flags.trace, "OUT.json", "Also write a timeline that Perfetto opens");
  profile.Compiles();
  profile.Device("An id, a kind, an agent or labels (default: cpu)")->expected(1);
  profile.Executes();
  profile.Json();

  auto tune = add("tune", TuneCommand, "Find faster kernels for a model on one kind of device",
                  "  ferry tune resnet50.onnx --seconds 120 --device board=rpi5,cpu\n"
                  "  ferry tune --device board=rpi5,cpu --export rpi5.json\n"
                  "  ferry tune --import rpi5.json");
  tune.Model("An ONNX file or a .fg graph")->required(false);
  tune.Option("--seconds", flags.tune.seconds, "N", "The budget (default: 60)")->check(AboveZero());
  tune.Inputs();
  tune.Dims();
  tune.Device("Every match works at once; they must be of one kind (default: cpu); repeatable");
  tune.Executes();
  tune.Json();
  CLI::Option* import =
      tune.Option("--import", flags.tune.import_file, "FILE", "First take in these records");
  tune.Switch("--reset", flags.tune.reset, true, "First forget the device's records")
      ->excludes(import);
  tune.Option("--export", flags.tune.export_file, "FILE", "Afterwards write the device's records");
}

void AddServerCommands(CLI::App& app, Flags& flags, Command& chosen) {
  const auto add = Adder(app, flags, chosen);
  auto devices = add("devices", DevicesCommand, "List the devices of a server, or of this machine",
                     "  ferry devices --server hub:7070");
  devices.Server();
  devices.Json();

  auto jobs = add("jobs", JobsCommand, "List who has a server's devices, and who waits for them",
                  "  ferry jobs --server hub:7070");
  jobs.Server();
  jobs.Json();

  auto cancel =
      add("cancel", CancelCommand, "End jobs, running or waiting", "  ferry cancel rpi5-17");
  cancel.Ids("JOB", "As `ferry jobs` lists them");
  cancel.Server();

  auto forget = add("forget", ForgetCommand, "Have a hub drop offline agents, and free their names",
                    "  ferry forget rpi5");
  forget.Ids("AGENT", "Their names");
  forget.Server();
}

void AddServingCommands(CLI::App& app, Flags& flags, Command& chosen) {
  const auto add = Adder(app, flags, chosen);
  ServingFlags& serving = flags.serving;
  const auto awaits_replicas = [&](CommandBuilder& command) {
    command.Option("--wait", serving.wait, "SECONDS", "For the replicas to be warm (default: 600)")
        ->check(AboveZero());
    command.Json();
  };
  auto publish = add("publish", PublishCommand, "Have a hub serve a model, or its next version",
                     "  ferry publish resnet50.onnx --name resnet --device board=rpi5,cpu\n"
                     "  ferry publish bert.onnx --name bert --device cuda --max-batch 16");
  publish.Model("An ONNX file, a .fg graph or a .ferry module");
  publish.Option("--name", serving.name, "NAME", "What requests call it")->required();
  publish.Device("Serve it on every match, now and later (default: cpu); repeatable");
  publish.Option("--max-batch", serving.max_batch, "ROWS", "Run requests of equal shape together")
      ->check(AboveZero());
  publish.Option("--max-delay", serving.max_delay, "MS",
                 "How long one may wait for others, as 2 or 500us (default: 1)");
  publish.Option("--max-queue", serving.max_queue, "N",
                 "Refuse requests while N wait (default: 256)");
  publish.Targets();
  publish.Compiles();
  publish.Inputs();
  publish.Executes();
  awaits_replicas(publish);

  auto models = add("models", ModelsCommand, "List a hub's models, and their replicas",
                    "  ferry models --server hub:7070");
  models.Server();
  models.Json();

  auto rollback = add("rollback", RollbackCommand, "Serve an earlier version of a model",
                      "  ferry rollback resnet\n"
                      "  ferry rollback resnet --to 3");
  rollback.Ids("NAME", "The model")->expected(1)->allow_extra_args(false);
  rollback
      .Option("--to", serving.version, "VERSION", "Default: the one that the served one replaced")
      ->check(AboveZero());
  rollback.Server();
  awaits_replicas(rollback);

  auto unpublish =
      add("unpublish", UnpublishCommand, "Stop serving models, and remove all their versions",
          "  ferry unpublish resnet");
  unpublish.Ids("NAME", "The models");
  unpublish.Server();

  auto drain = add("drain", DrainCommand, "Move inference off agents, and wait for it to end there",
                   "  ferry drain rpi5\n"
                   "  ferry drain rpi5 --undo");
  drain.Ids("AGENT", "Their names");
  drain.Switch("--undo", serving.undo, true, "Let them serve again");
  drain.Server();
}

void AddTokenCommands(CLI::App& app, Flags& flags, Command& chosen) {
  CLI::App& token = *app.add_subcommand("token", "Create, list or revoke a server's tokens");
  const auto add = Adder(*token.group("Commands")->require_subcommand(1), flags, chosen);
  auto create = add("create", CreateTokenCommand, "Make a token, and print its secret",
                    "  ferry token create --owner ci --expires 90d\n"
                    "  ferry token create --owner rack-2 --role agent > agent.token");
  create.Option("--owner", flags.owner, "NAME", "Whose it is, as queues and the history show")
      ->required();
  create.Option("--role", flags.role, "ROLE", "user (the default), agent, inference or admin");
  create.Option("--expires", flags.expires, "WHEN", "As 90d, 12h or 2030-01-31 (default: never)");
  create.Server();
  create.Json();

  auto list = add("list", ListTokensCommand, "List the tokens", "  ferry token list");
  list.Server();
  list.Json();

  auto revoke = add("revoke", RevokeTokenCommand, "Revoke tokens, and end their calls",
                    "  ferry token revoke 3f9a01c2");
  revoke.Ids("ID", "As `ferry token list` shows them");
  revoke.Server();
}

void ListWords(const CLI::App& app, const std::string& after, std::vector<Completion>& all) {
  Completion own = {after};
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) own.flags.push_back("--" + name);
  }
  for (const CLI::App* command : app.get_subcommands({})) {
    own.commands.push_back(command->get_name());
    ListWords(*command, after + " " + command->get_name(), all);
  }
  all.push_back(own);
}

void AddCompletionCommand(CLI::App& app, Flags& flags, Command& chosen) {
  const auto print = [&app](const Flags& given, Console& console) {
    std::vector<Completion> completions;
    ListWords(app, "", completions);
    console.Result(CompletionScript(given.ids.front(), completions));
  };
  Adder(app, flags, chosen)("completion", print,
                            "Print a script that completes ferry's words in a shell",
                            "  source <(ferry completion bash)\n"
                            "  ferry completion fish > ~/.config/fish/completions/ferry.fish")
      .Ids("SHELL", "bash, zsh or fish")
      ->expected(1)
      ->allow_extra_args(false);
}

int Main(int argc, char** argv) {
  CLI::App app("Compiles tensor graphs to native code, and runs and times them on devices.",
               "ferry");
  app.set_version_flag("--version", "ferry " + Version());
  app.require_subcommand(0, 1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.footer(
      "Examples:\n"
      "  ferry-agent --listen 127.0.0.1:7070 &\n"
      "  ferry run   resnet50.onnx --server 127.0.0.1:7070 --input photo.npy --output out.npz\n"
      "  ferry bench resnet50.onnx --server 127.0.0.1:7070\n\n"
      "Exit status: 0 done; 1 the work failed; 2 bad usage or input.");
  Flags flags = {.login = {.address = DefaultServer()}};
  Command command = nullptr;
  AddModelCommands(app, flags, command);
  AddBenchCommands(app, flags, command);
  AddSpeedCommands(app, flags, command);
  AddServerCommands(app, flags, command);
  AddServingCommands(app, flags, command);
  AddTokenCommands(app, flags, command);
  AddCompletionCommand(app, flags, command);

  Console console;
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> named = app.get_subcommands();
    console.Failure(absl::InvalidArgumentError(
        absl::StrFormat("%s; see `ferry %s--help`", error.what(),
                        named.empty() ? "" : named[0]->get_name() + " ")));
    return kBadUsage;
  }
  if (command == nullptr) {
    std::fputs(app.help().c_str(), stderr);
    return kBadUsage;
  }

  CatchInterrupts();
  const absl::Status status = Catch([&] { command(flags, console); });
  if (!status.ok()) console.Failure(status);
  ExitIfInterrupted();
  return ExitStatus(status);
}

}  // namespace
}  // namespace ferry::cli

int main(int argc, char** argv) { return ferry::cli::Main(argc, argv); }
