#include "compiler/codegen/llvm/link.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <future>
#include <mutex>

#include "common/file.h"
#include "common/status.h"
#include "lld/Common/Driver.h"
#include "llvm/Object/ArchiveWriter.h"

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

constexpr char kCannotLink[] = "cannot link the kernels";

// One archive, as there may be more objects than descriptors.
FileDescriptor InMemory(const std::vector<std::string>& objects) {
  std::vector<llvm::NewArchiveMember> members;
  members.reserve(objects.size());
  for (const std::string& object : objects)
    members.emplace_back(llvm::MemoryBufferRef(object, "o"));
  const auto archive = llvm::cantFail(
      llvm::writeArchiveToBuffer(members, llvm::SymtabWritingMode::NoSymtab,
                                 llvm::object::Archive::K_GNU, /*Deterministic=*/true,
                                 /*Thin=*/false));
  FileDescriptor file = OrThrow(Opened(memfd_create("ferry-objects", MFD_CLOEXEC), kCannotLink));
  OrThrow(WriteAll(file, archive->getBuffer(), "the kernels' objects"));
  return file;
}

}  // namespace

// lld takes only paths. Those of descriptors leave nothing behind if the process is killed.
Bytes LinkSharedObject(const std::vector<std::string>& objects, const Target& target) {
  const FileDescriptor input = InMemory(objects);
  // Were the output a file, lld would first write another beside it.
  std::array<int, 2> ends{};
  const FileDescriptor from_lld =
      OrThrow(Opened(pipe2(ends.data(), O_CLOEXEC) == 0 ? ends[0] : -1, kCannotLink));
  std::future<absl::StatusOr<Bytes>> linked;
  {
    const FileDescriptor output(ends[1]);
    linked =
        std::async(std::launch::async, [&] { return MapFile(from_lld, "the linked kernels"); });
    std::vector<std::string> arguments = {
        "ld.lld", "-shared", "-nostdlib", "--no-undefined", "--threads=1", "--strip-all",
        // Some boards have 64 KiB pages.
        "-zmax-page-size=65536", "-o", output.path(), "--whole-archive", input.path()};
    if (!target.lld_option.empty()) arguments.push_back(target.lld_option);
    RunLld(arguments);
  }
  return OrThrow(linked.get());
}

}  // namespace ferry
