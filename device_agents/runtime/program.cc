#include "device_agents/runtime/program.h"

#include <unordered_map>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/bytes.h"
#include "common/status.h"
#include "device_agents/runtime/blocks.h"

namespace ferry {
namespace {

using Kind = Program::Buffer::Kind;

uint32_t Index(uint32_t index, size_t count, const char* of) {
  if (index >= count) {
    InvalidManifest(absl::StrFormat("it refers to %s %d, but has only %d", of, index, count));
  }
  return index;
}

class ProgramReader {
 public:
  ProgramReader(const proto::Manifest& manifest, const proto::Variant& variant,
                const proto::Manifest& signature)
      : manifest_(manifest),
        variant_(variant),
        program_{.signature = OrThrow(Signature::Parse(signature))} {
    program_.code_blob = Index(variant.code_blob(), manifest_.blobs_size(), "blob");
    for (const proto::Kernel& kernel : variant.kernels()) AddKernel(kernel);
  }

  Program ReadWhole() && {
    for (const proto::Check& check : variant_.checks()) program_.signature.AddCheck(check);
    if (variant_.program().empty() || !variant_.program().rbegin()->has_control()) {
      return std::move(*this).ReadPart(0, variant_.buffers_size(), 0, variant_.program_size());
    }
    program_.control = variant_.program().rbegin()->control();
    for (const proto::Segment& segment : variant_.segments()) AddSegment(segment);
    return std::move(program_);
  }

 private:
  Program ReadPart(uint32_t first_buffer, uint32_t buffers, uint32_t first_launch,
                   uint32_t launches) && {
    program_.first_buffer = first_buffer;
    program_.first_launch = first_launch;
    for (uint32_t i = 0; i < buffers; ++i) {
      AddBuffer(variant_.buffers(Index(first_buffer + i, variant_.buffers_size(), "buffer")));
    }
    RequireOneBufferEach(Kind::kInput, program_.signature.inputs());
    RequireOneBufferEach(Kind::kOutput, program_.signature.outputs());
    for (uint32_t i = 0; i < launches; ++i) {
      const proto::Step& step =
          variant_.program(Index(first_launch + i, variant_.program_size(), "step"));
      if (!step.has_launch()) InvalidManifest("a step has an unknown action");
      AddLaunch(step.launch());
    }
    return std::move(program_);
  }

  void AddSegment(const proto::Segment& source) {
    proto::Manifest signature;
    *signature.mutable_inputs() = source.inputs();
    *signature.mutable_outputs() = source.outputs();
    *signature.mutable_checks() = source.checks();
    const Program& segment =
        program_.segments.emplace_back(ProgramReader(manifest_, variant_, signature)
                                           .ReadPart(program_.buffers.size(), source.buffers(),
                                                     program_.launches.size(), source.launches()));
    // Loading needs only the buffers' sizes, and what each launch binds.
    for (Program::Buffer buffer : segment.buffers) {
      program_.sizes.push_back(segment.sizes[std::exchange(buffer.bytes, program_.sizes.size())]);
      program_.buffers.push_back(buffer);
    }
    for (Program::Launch launch : segment.launches) {
      for (uint32_t& buffer : launch.buffers) buffer += segment.first_buffer;
      program_.launches.push_back(std::move(launch));
    }
  }

  Program::SizeId Intern(const std::string& text) {
    const auto [entry, added] = ids_.try_emplace(text, program_.sizes.size());
    if (added) program_.sizes.push_back(program_.signature.ReadSize(text));
    return entry->second;
  }

  Program::SizeId Count(const std::string& text) {
    const Program::SizeId id = Intern(text);
    if (program_.sizes[id].constant().value_or(0) < 0) {
      InvalidManifest(absl::StrFormat("it has a count of %s", text));
    }
    return id;
  }

  Program::SizeId CountOrZero(const std::string& text) { return Count(text.empty() ? "0" : text); }

  void AddKernel(const proto::Kernel& kernel) {
    const uint64_t blob_bytes = manifest_.blobs(static_cast<int>(program_.code_blob)).bytes();
    if (kernel.code_offset() > blob_bytes ||
        kernel.code_bytes() > blob_bytes - kernel.code_offset()) {
      InvalidManifest(absl::StrFormat("kernel \"%s\" is not inside the code", kernel.name()));
    }
    program_.kernels.push_back(
        {kernel.name(), kernel.code_offset(), kernel.code_bytes(), kernel.threads()});
  }

  void AddBuffer(const proto::Buffer& source) {
    Program::Buffer buffer{.bytes = Count(source.bytes())};
    switch (source.source_case()) {
      case proto::Buffer::kInput:
        buffer.kind = Kind::kInput;
        buffer.index = Index(source.input(), program_.signature.inputs().size(), "input");
        break;
      case proto::Buffer::kOutput:
        buffer.kind = Kind::kOutput;
        buffer.index = Index(source.output(), program_.signature.outputs().size(), "output");
        break;
      case proto::Buffer::kConstant:
        buffer.kind = Kind::kConstant;
        buffer.index = Index(source.constant().blob(), manifest_.blobs_size(), "blob");
        buffer.offset = source.constant().offset();
        RequireInsideBlob(buffer);
        break;
      case proto::Buffer::kTemporary: break;
      default: InvalidManifest("a buffer has an unknown source");
    }
    program_.buffers.push_back(buffer);
  }

  void RequireInsideBlob(const Program::Buffer& constant) const {
    const Size& size = program_.sizes[constant.bytes];
    const std::optional<int64_t> bytes = size.constant();
    const uint64_t blob_bytes = manifest_.blobs(static_cast<int>(constant.index)).bytes();
    if (!bytes || constant.offset % Bytes::kAlignment != 0 || constant.offset > blob_bytes ||
        std::cmp_greater(*bytes, blob_bytes - constant.offset)) {
      InvalidManifest(absl::StrFormat(
          "a constant of %s bytes at offset %d is not an aligned part of blob %d, of %d bytes",
          ToString(size), constant.offset, constant.index, blob_bytes));
    }
  }

  // An input that nothing reads may have none.
  void RequireOneBufferEach(Kind kind, const std::vector<Port>& tensors) const {
    std::vector<int> counts(tensors.size());
    for (const Program::Buffer& buffer : program_.buffers) {
      if (buffer.kind == kind) ++counts[buffer.index];
    }
    for (size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] > 1 || (counts[i] == 0 && kind == Kind::kOutput)) {
        InvalidManifest(absl::StrFormat("\"%s\" has %d buffers", tensors[i].name, counts[i]));
      }
    }
  }

  void AddLaunch(const proto::Launch& source) {
    const int step = static_cast<int>(program_.launches.size());
    Program::Launch launch{
        .kernel = Index(source.kernel(), program_.kernels.size(), "kernel"),
        .tasks = Count(source.tasks()),
        .scratch_bytes = CountOrZero(source.scratch_bytes()),
        .flops = CountOrZero(source.flops()),
        .bytes = CountOrZero(source.bytes()),
        .nodes = {source.nodes().begin(), source.nodes().end()},
        .errors = {source.errors().begin(), source.errors().end()},
    };
    for (const std::string& scalar : source.scalars()) launch.scalars.push_back(Intern(scalar));
    for (const uint32_t buffer : source.buffers()) {
      const uint32_t index =
          Index(buffer - program_.first_buffer, program_.buffers.size(), "buffer");
      launch.buffers.push_back(index);
      std::optional<Lifetime>& lifetime = program_.buffers[index].lifetime;
      lifetime = Lifetime{lifetime ? lifetime->first : step, step};
    }
    ReadWrites(source, launch);
    ReadWindows(source, launch);
    program_.launches.push_back(std::move(launch));
  }

  void ReadWrites(const proto::Launch& source, Program::Launch& launch) const {
    launch.writes.resize(launch.buffers.size());
    for (const uint32_t argument : source.written()) {
      launch.writes[Index(argument, launch.buffers.size(), "argument")] = true;
      const Kind kind = program_.buffers[launch.buffers[argument]].kind;
      if (kind == Kind::kInput || kind == Kind::kConstant) {
        InvalidManifest(launch.Where() + "a kernel writes an input or a constant");
      }
    }
  }

  static void ReadWindows(const proto::Launch& source, Program::Launch& launch) {
    launch.windows.resize(launch.buffers.size());
    for (const proto::Window& window : source.windows()) {
      auto& known = launch.windows[Index(window.argument(), launch.buffers.size(), "argument")];
      if (known) InvalidManifest(launch.Where() + "an argument has two windows");
      if (window.offset() % kGpuAlignment != 0) {
        InvalidManifest(absl::StrFormat("%sa window's offset, %d, is not a multiple of %d",
                                        launch.Where(), window.offset(), kGpuAlignment));
      }
      known = {window.offset(), window.bytes()};
    }
  }

  const proto::Manifest& manifest_;
  const proto::Variant& variant_;
  Program program_;
  std::unordered_map<std::string, Program::SizeId> ids_;
};

}  // namespace

std::string Program::Launch::Where() const {
  if (nodes.empty()) return "";
  return absl::StrFormat("node%s \"%s\": ", nodes.size() == 1 ? "" : "s",
                         absl::StrJoin(nodes, "\", \""));
}

void Program::Launch::Report(uint32_t error_word) const {
  const std::string where = Where();
  if (error_word > errors.size()) Bug("%sa kernel reports the unknown error %d", where, error_word);
  Fail("%s%s", where, errors[error_word - 1]);
}

Program ReadProgram(const proto::Manifest& manifest, const proto::Variant& variant) {
  return ProgramReader(manifest, variant, manifest).ReadWhole();
}

}  // namespace ferry
