#include "device_agents/agent/flags.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <iostream>
#include <vector>

#include "absl/strings/ascii.h"
#include "common/cache_root.h"
#include "common/environment.h"
#include "common/exit_status.h"
#include "common/host_cpu.h"
#include "common/host_limits.h"
#include "common/status.h"
#include "common/version.h"
#include "device_agents/runtime/selector.h"
#include "rpc/address.h"
#include "rpc/daemon.h"

namespace ferry {
namespace {

constexpr const char* kDescription =
    "Offers this machine's devices to TensorFerry clients, and runs the modules that they send.\n";

constexpr const char* kFooter = R"(A SIZE is a count of bytes, or of K, M, G or T (powers of 1024).

Examples:
  ferry-agent --listen 127.0.0.1:7070
  ferry-agent --listen 127.0.0.1:0 --name bench1 --label room=lab --cache-size 20G
  ferry-agent --join hub:7070 --tls-ca hub-ca.pem --token-file agent.token --label board=rpi5
  ferry-agent run model.ferry --input x.npy    (with no network; see ferry-agent run --help)

SIGTERM or SIGINT lets running calls finish, then exits; a second one stops them.)";

std::map<std::string, std::string> ParseLabels(const std::vector<std::string>& texts) {
  std::map<std::string, std::string> labels;
  for (const std::string& text : texts) {
    const size_t equals = text.find('=');
    const std::string key = text.substr(0, equals);
    const std::string value = equals == std::string::npos ? "" : text.substr(equals + 1);
    const auto allowed = [](char c) { return absl::ascii_isprint(c) && c != ','; };
    if (!IsPlainName(key) || value.empty() || !std::ranges::all_of(value, allowed)) {
      Fail(
          "--label: \"%s\" is not KEY=VALUE, such as board=rpi5; a key has letters, digits, '.', "
          "'-' and '_', and a value is printable ASCII with no comma",
          text);
    }
    if (!labels.emplace(key, value).second) Fail("--label: \"%s\" is given twice", key);
  }
  return labels;
}

std::string DefaultName() {
  std::array<char, HOST_NAME_MAX + 1> buffer{};
  gethostname(buffer.data(), buffer.size() - 1);
  const std::string host = buffer.data();
  return CanNameAgent(host) ? host : "agent";
}

std::string FolderUnder(const std::filesystem::path& root) {
  if (root.empty()) Fail("there is no home folder to keep files in; pass --cache-dir");
  return root / "agent";
}

void AddCores(CLI::App& app, CpuOptions& cpu) {
  app.add_option("--cores", cpu.cores, "The cores that runs use: big, little, all, or as 0-3,6")
      ->type_name("CORES")
      ->capture_default_str();
}

// `argv` starts at the word "run". These two throw CLI11's errors too.
RunFlags ParseRun(CLI::App& app, int argc, char** argv) {
  RunFlags flags;
  app.add_option("MODULE", flags.module, "A .ferry file")->required()->type_name("");
  const auto option = [&](const char* names, auto& value, const char* placeholder,
                          const char* help) {
    return app.add_option(names, value, help)->option_text(placeholder)->allow_extra_args(false);
  };
  option("-i,--input", flags.inputs, "[NAME=]FILE", "A .npy, a .npz or an ONNX .pb; repeatable");
  option("-o,--output", flags.output, "OUT.npz", "Save the outputs (default: sum them up)");
  option("--runs", flags.runs, "N", "Also time N runs; with no --output, inputs may be made up")
      ->check(CLI::Range(1, INT_MAX));
  option("--dim", flags.dims, "NAME=N", "The size of a symbolic dimension; repeatable");
  option("--device", flags.device, "SEL", "A kind, or KIND:INDEX (default: cpu)");
  option("--threads", flags.threads, "N", "Default: one for each of the cores")
      ->check(CLI::Range(1, INT_MAX));
  AddCores(app, flags.cpu);
  app.footer(
      "Examples:\n"
      "  ferry-agent run model.ferry --input x.npy --output out.npz\n"
      "  ferry-agent run model.ferry --device vulkan --runs 50");
  app.parse(argc, argv);
  return flags;
}

AgentFlags Parse(CLI::App& app, int argc, char** argv) {
  AgentFlags flags{.name = DefaultName()};
  std::vector<std::string> labels;
  std::string cache_size = "4G";
  std::string max_input_size = "16G";
  app.add_option("--listen", flags.listen, "Where to serve; port 0 picks a free port")
      ->type_name("HOST:PORT");
  app.add_option("--join", flags.join, "Serve through this hub, and listen on no port; repeatable")
      ->type_name("HOST:PORT")
      ->allow_extra_args(false);
  app.add_option("--join-all", flags.join_all, "Join a hub at each address that HOST has, or gets")
      ->type_name("HOST:PORT")
      ->allow_extra_args(false);
  const auto file = [&](const char* name, std::string& path, const char* help) {
    app.add_option(name, path, help)->type_name("FILE");
  };
  file("--token-file", flags.token_file,
       "The token to show a hub, or to ask of clients (default: $FERRY_TOKEN)");
  file("--tls-cert", flags.tls.cert, "The agent's certificate, in PEM form");
  file("--tls-key", flags.tls.key, "Its private key");
  file("--tls-ca", flags.tls.ca, "The authority of the hub's certificate, or of clients' own");
  app.add_flag("--insecure", flags.insecure,
               "Listen beyond loopback without both TLS and a token, or send a token with no TLS");
  app.add_option("--name", flags.name, "The AGENT in its devices' ids (default: the host name)")
      ->type_name("NAME");
  app.add_option("--label", labels, "A label to select its devices by; may be repeated")
      ->type_name("K=V")
      ->allow_extra_args(false);
  app.add_option("--cache-dir", flags.cache_dir,
                 "Where to keep code and weights (default: ~/.cache/ferry/agent)")
      ->type_name("DIR");
  app.add_option("--data-dir", flags.data_dir,
                 "Where to keep its key and tokens (default: a --cache-dir that is given, else "
                 "~/.local/share/ferry/agent)")
      ->type_name("DIR");
  app.add_option("--cache-size", cache_size, "The most that the cache holds")
      ->type_name("SIZE")
      ->capture_default_str();
  app.add_option("--max-input-size", max_input_size, "The most memory for the inputs of one call")
      ->type_name("SIZE")
      ->capture_default_str();
  std::string worker_memory;
  app.add_option("--max-worker-memory", worker_memory,
                 "The most private memory for one module and its runs (default: the machine's)")
      ->type_name("SIZE");
  const auto limit = [&](const char* name, int& value, const char* help) {
    app.add_option(name, value, absl::StrFormat("%s (default: %d)", help, value))
        ->option_text("N")
        ->check(CLI::Range(1, INT_MAX));
  };
  limit("--max-sessions", flags.max_sessions, "The most sessions at once");
  limit("--max-rate", flags.max_rate, "The most calls a second, for each token");
  app.add_option("--driver-path", flags.confinement.driver_paths,
                 "A folder that GPU drivers must read, beyond the usual ones; repeatable")
      ->type_name("DIR")
      ->allow_extra_args(false);
  app.add_flag("--no-confine{false}", flags.confinement.enabled,
               "Let modules do all that the agent can");
  AddCores(app, flags.cpu);
  app.add_flag("--tunnelled", flags.tunnelled,
               "As ssh:// starts it: send no pings, and stop when standard input ends");
  app.set_version_flag("--version", "ferry-agent " + Version());
  app.footer(kFooter);
  app.get_formatter()->column_width(32);
  app.parse(argc, argv);

  const bool joins = !flags.join.empty() || !flags.join_all.empty();
  if (flags.listen.empty() != joins) {
    Fail("give either --listen HOST:PORT or --join HOST:PORT; see ferry-agent --help");
  }
  for (const std::string& address : flags.join) ParseAddress(address);
  for (const std::string& address : flags.join_all) ParseAddress(address);
  if (joins && flags.tls.ca.empty()) flags.tls.ca = Environment("FERRY_TLS_CA");
  if (!CanNameAgent(flags.name)) {
    Fail(
        "--name: \"%s\" cannot name an agent; use letters, digits, '.', '-' and '_', and neither "
        "\"all\" nor a kind of device",
        flags.name);
  }
  flags.labels = ParseLabels(labels);
  // Refuses cores that are not there.
  DescribeHostCpu(flags.cpu.cores);
  if (flags.data_dir.empty()) {
    flags.data_dir = flags.cache_dir.empty() ? FolderUnder(DataRoot()) : flags.cache_dir;
  }
  if (flags.cache_dir.empty()) flags.cache_dir = FolderUnder(CacheRoot());
  flags.confinement.secrets = {flags.token_file, flags.tls.key, flags.data_dir};
  flags.cache_bytes = ParseByteSize("--cache-size", cache_size);
  flags.input_limit_bytes = ParseByteSize("--max-input-size", max_input_size);
  flags.confinement.memory_bytes = worker_memory.empty()
                                       ? PhysicalMemory()
                                       : ParseByteSize("--max-worker-memory", worker_memory);
  return flags;
}

}  // namespace

std::variant<AgentFlags, RunFlags, int> ParseFlags(int argc, char** argv) {
  const bool run = argc > 1 && std::string_view(argv[1]) == "run";
  CLI::App app(run ? "Runs or times a module on this machine.\n" : kDescription,
               run ? "ferry-agent run" : "ferry-agent");
  try {
    if (run) return ParseRun(app, argc - 1, argv + 1);
    return Parse(app, argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::cerr << "error: " << error.what() << "; see " << app.get_name() << " --help\n";
  } catch (const Error& error) {
    std::cerr << "error: " << error.what() << "\n";
  }
  return kBadUsage;
}

}  // namespace ferry
