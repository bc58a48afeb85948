#include "compiler/codegen/llvm/link.h"

#include <cerrno>
#include <fstream>
#include <mutex>

#include "common/file.h"
#include "common/status.h"
#include "common/temporary_folder.h"
#include "lld/Common/Driver.h"

LLD_HAS_DRIVER(elf)

namespace ferry {
namespace {

void RunLld(const std::vector<std::string>& arguments) {
  // lld keeps its state in globals.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::vector<const char*> argv;
  argv.reserve(arguments.size());
  for (const std::string& argument : arguments) argv.push_back(argument.c_str());
  std::string log;
  llvm::raw_string_ostream stream(log);
  if (lld::lldMain(argv, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    Bug("linking the kernels failed: %s", log);
  }
}

}  // namespace

Bytes LinkSharedObject(const std::vector<std::string>& objects, const Target& target) {
  // lld reads and writes only real files.
  const TemporaryFolder folder;
  const std::string output = folder / "kernels.so";
  // Some boards have 64 KiB pages.
  std::vector<std::string> arguments = {"ld.lld",
                                        "-shared",
                                        "-nostdlib",
                                        "--no-undefined",
                                        "--threads=1",
                                        "--strip-all",
                                        "-zmax-page-size=65536",
                                        "-o",
                                        output};
  if (!target.lld_option.empty()) arguments.push_back(target.lld_option);
  for (const std::string& object : objects) {
    arguments.push_back(absl::StrFormat("%s/%d.o", folder.path(), arguments.size()));
    std::ofstream file(arguments.back(), std::ios::binary);
    if (!(file << object).flush()) OrThrow(SystemError(errno, "cannot write " + arguments.back()));
  }
  RunLld(arguments);
  return Bytes::CopyOf(OrThrow(MapFile(output)).view());
}

}  // namespace ferry
