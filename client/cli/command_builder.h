// Declares a command to CLI11, with the groups of flags that several commands share.

#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "client/cli/commands.h"

namespace ferry::cli {

using Command = std::function<void(const Flags&, Console&)>;

inline CLI::Validator AboveZero() {
  const auto check = [](const std::string& text) -> std::string {
    double value = 0;
    if (absl::SimpleAtod(text, &value) && value > 0) return "";
    return "\"" + text + "\" is not a number above 0";
  };
  return {check, ""};
}

// Adds one command, and the flags that it takes.
class CommandBuilder {
 public:
  CommandBuilder(CLI::App& app, Flags& flags) : app_(app), flags_(flags) {}

  template <typename Value>
  CLI::Option* Option(const char* names, Value& value, const char* placeholder, const char* help) {
    // Without a limit of one value at a time, a repeatable flag would swallow the model.
    return app_.add_option(names, value, help)->option_text(placeholder)->allow_extra_args(false);
  }

  void Models(const char* help) { app_.add_option("MODEL", flags_.models, help)->type_name(""); }

  // Makes `option` refuse each of the options that are named.
  void Exclude(CLI::Option* option, const std::vector<const char*>& names) {
    for (const char* name : names) option->excludes(app_.get_option(name));
  }

  CLI::Option* Model(const char* help) {
    const auto store = [&models = flags_.models](const std::string& path) { models = {path}; };
    return app_.add_option_function<std::string>("MODEL", store, help)->required()->type_name("");
  }

  void Inputs() {
    Option("-i,--input", flags_.inputs, "[NAME=]FILE",
           "A .npy, a .npz keyed by input name, an ONNX .pb tensor, a JPEG or a PNG; repeatable");
    Images();
  }

  void Images() {
    ImageFlags& image = flags_.image;
    Option("--resize", image.resize, "WxH|N",
           "Resize images to this, or their shorter side to N; the input takes the middle");
    Option("--mean", image.mean, "M[,M,M]", "Subtract this from each channel of an image");
    Option("--std", image.std, "S[,S,S]", "Then divide each channel by this");
    Option("--white", image.white, "N", "Pixels go from 0 to N before that (default: 1)");
    app_.add_flag("--bgr", image.bgr, "Put blue first, as OpenCV does");
  }

  void Taps() {
    Option("--tap", flags_.taps, "TENSOR", "Make this tensor an output too; repeatable");
  }

  void Checks() {
    app_.add_flag("--check", flags_.check,
                  "Compare the outputs with the reference's, and name the kernel that differs");
    Option("--expect", flags_.expect, "FILE.npz", "Compare them with these arrays instead");
    Option("--rtol", flags_.rtol, "R", "The relative tolerance (default: by precision)");
    Option("--atol", flags_.atol, "A", "The absolute tolerance (default: by the outputs' size)");
  }

  void Targets() {
    Option(
        "--target", flags_.targets, "TARGET",
        "host (the default), x86-64-v2 to v4, aarch64[:CORE], armv7[:CORE], riscv64, a board such "
        "as rpi5, vulkan, opencl, or cuda:sm_53 to cuda:sm_90; repeatable");
  }

  void Dims() {
    Option("--dim", flags_.dims, "NAME=N", "Fix the size of a symbolic dimension; repeatable");
  }

  void Compiles() {
    Dims();
    Option("--precision", flags_.precision, "fp32|fp16|int8",
           "How weights and activations are stored; bench takes a list, as in fp32,int8");
    CalibrationFlags& int8 = flags_.calibration;
    Option("--calibrate", int8.samples, "SAMPLES", "For int8: a .npz, or a folder of images");
    Option("--keep-float", int8.keep_float, "PATTERN", "Do not quantise these nodes; repeatable");
    Option("--max-error", int8.max_error, "E", "Keep layers in float to meet this (default: 0.1)")
        ->check(AboveZero());
  }

  void Server() {
    Login& login = flags_.login;
    Option(
        "--server", login.address, "ADDRESS",
        "A hub's or an agent's HOST:PORT, or ssh://USER@BOARD (default: $FERRY_SERVER, else this "
        "process)");
    for (CLI::Option* option : {
             Option("--token-file", login.token_file, "FILE", "Default: the token in $FERRY_TOKEN"),
             Option("--tls-ca", login.tls.ca, "FILE",
                    "Use TLS, and trust this authority (default: $FERRY_TLS_CA)"),
             Option("--tls-cert", login.tls.cert, "FILE",
                    "For mutual TLS (default: $FERRY_TLS_CERT)"),
             Option("--tls-key", login.tls.key, "FILE", "Its key (default: $FERRY_TLS_KEY)"),
             app_.add_flag("--insecure", login.insecure,
                           "Send the token to another machine with no TLS"),
         }) {
      option->group("Security");
    }
  }

  CLI::Option* Device(const char* help) {
    Server();
    return Option("--device", flags_.devices, "SEL", help);
  }

  void Executes() {
    Option("--threads", flags_.threads, "N", "Threads on the device (default: all its cores)")
        ->check(AboveZero());
    Option("--timeout", flags_.timeout, "SECONDS", "The limit on one execution")
        ->check(AboveZero());
    Option("--queue-timeout", flags_.queue_timeout, "SECONDS",
           "The limit on waiting for a busy device")
        ->check(AboveZero());
  }

  CLI::Option* Ids(const char* name, const char* help) {
    return app_.add_option(name, flags_.ids, help)->required()->type_name("");
  }

  CLI::Option* Json() { return app_.add_flag("--json", flags_.json, "Print JSON"); }

  void Formats() {
    Option("--format", flags_.format, "FORMAT", "table (the default), json, csv or markdown")
        ->excludes(Json());
  }

  // A flag that takes no value, and sets `variable` to `value`.
  template <typename Variable>
  CLI::Option* Switch(const char* name, Variable& variable, bool value, const char* help) {
    return app_.add_flag_callback(name, [&variable, value] { variable = value; }, help);
  }

 private:
  CLI::App& app_;
  Flags& flags_;
};

// Adds commands under `app`. Parsing sets `chosen` and `flags`.
inline auto Adder(CLI::App& app, Flags& flags, Command& chosen) {
  return [&](const char* name, const Command& command, const char* help, const char* examples) {
    CLI::App& subcommand = *app.add_subcommand(name, help)->group("Commands");
    subcommand.footer(std::string("Examples:\n") + examples);
    subcommand.callback([&chosen, command] { chosen = command; });
    return CommandBuilder(subcommand, flags);
  };
}

}  // namespace ferry::cli
