// The commands of `ferry`, and the flags that they take.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cli/console.h"
#include "client/fleet.h"
#include "client/images/preprocess.h"

namespace ferry::cli {

struct BenchFlags {
  double rate = 0;
  double duration = 0;
  bool check = true;
  std::optional<bool> compare;
  std::string label;
  std::optional<std::string> baseline;
  std::optional<double> max_slowdown;
  bool allow_missing = false;
};

struct CalibrationFlags {
  std::string samples;
  std::vector<std::string> keep_float;
  std::optional<double> max_error;
};

struct HistoryFlags {
  std::optional<std::string> model;
  std::optional<std::string> device;
  std::optional<std::string> label;
  int limit = 0;
};

struct ServingFlags {
  std::string name;
  int max_batch = 1;
  std::string max_delay;
  int max_queue = 256;
  // In seconds.
  double wait = 600;
  int64_t version = 0;
  bool undo = false;
  // Of a benchmark.
  int concurrency = 1;
};

struct TuneFlags {
  double seconds = 60;
  bool reset = false;
  std::string import_file;
  std::string export_file;
};

// As they were typed. Each command reads only those that main.cc offers it.
struct Flags {
  std::vector<std::string> models;
  std::vector<std::string> inputs;
  ImageFlags image;
  std::string output;
  bool json = false;
  std::string format = "table";

  std::vector<std::string> targets;
  std::vector<std::string> dims;
  std::string precision = "fp32";
  CalibrationFlags calibration;
  std::vector<std::string> taps;
  std::string dump;

  Login login;
  std::vector<std::string> devices = {"cpu"};
  int threads = 0;
  // In seconds; 0 sets no limit.
  double timeout = 0;
  double queue_timeout = 0;

  bool check = false;
  std::string expect;
  std::optional<double> rtol;
  std::optional<double> atol;
  int top = 0;
  std::string labels;

  int runs = 0;
  BenchFlags bench;
  HistoryFlags history;
  ServingFlags serving;
  TuneFlags tune;
  // Of a profile.
  std::string trace;
  bool all = false;

  // Of jobs, tokens, agents or served models.
  std::vector<std::string> ids;
  std::string role = "user";
  std::string owner;
  std::string expires;

  std::string op;
};

// Each throws Error if it cannot do its work.
void CompileCommand(const Flags& flags, Console& console);
void RunCommand(const Flags& flags, Console& console);
void BenchCommand(const Flags& flags, Console& console);
void HistoryCommand(const Flags& flags, Console& console);
void ProfileCommand(const Flags& flags, Console& console);
void TuneCommand(const Flags& flags, Console& console);
void InspectCommand(const Flags& flags, Console& console);
void DevicesCommand(const Flags& flags, Console& console);
void JobsCommand(const Flags& flags, Console& console);
void CancelCommand(const Flags& flags, Console& console);
void ForgetCommand(const Flags& flags, Console& console);
void PublishCommand(const Flags& flags, Console& console);
void RollbackCommand(const Flags& flags, Console& console);
void UnpublishCommand(const Flags& flags, Console& console);
void DrainCommand(const Flags& flags, Console& console);
void ModelsCommand(const Flags& flags, Console& console);
void BenchServedCommand(const Flags& flags, Console& console);
void CreateTokenCommand(const Flags& flags, Console& console);
void ListTokensCommand(const Flags& flags, Console& console);
void RevokeTokenCommand(const Flags& flags, Console& console);
void OpsCommand(const Flags& flags, Console& console);

}  // namespace ferry::cli
