#include "tests/compiler/codegen/ptx/program.h"

#include <algorithm>
#include <cctype>
#include <unordered_map>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace ferry::ptx {
namespace {

constexpr uint64_t kGapBytes = 1024;
constexpr uint64_t kMostSharedBytes = 48 << 10;

bool InWord(char c) {
  return std::isalnum(c) != 0 || std::string_view("_.%$-").find(c) != std::string_view::npos;
}

std::vector<std::string> Tokens(std::string_view text) {
  std::vector<std::string> tokens;
  while (!text.empty()) {
    size_t length = std::ranges::find_if_not(text, InWord) - text.begin();
    if (text.starts_with("//")) {
      length = std::min(text.find('\n'), text.size());
    } else if (length > 0 || std::isspace(text[0]) == 0) {
      tokens.emplace_back(text.substr(0, std::max<size_t>(length, 1)));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return tokens;
}

// "0f" and "0d" give the bits of a float.
std::optional<uint64_t> Number(const std::string& word) {
  if (std::isdigit(word[0]) == 0 && word[0] != '-') return std::nullopt;
  const bool bits = word.starts_with("0f") || word.starts_with("0d");
  return bits ? std::stoull(word.substr(2), nullptr, 16) : std::stoull(word, nullptr, 0);
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(Tokens(text)) {}

  std::map<std::string, Kernel> ReadModule() {
    for (const char* directive : {".version", ".target"}) {
      Expect({directive});
      Next();
    }
    Expect({".address_size", "64"});
    std::map<std::string, Kernel> kernels;
    while (at_ < tokens_.size()) {
      Expect({".visible", ".entry"});
      const std::string name = Next();
      if (!kernels.emplace(name, ReadKernel()).second) Reject("a second entry called " + name);
    }
    return kernels;
  }

 private:
  const std::string& Next() {
    if (at_ == tokens_.size()) Reject("the text ends early");
    return tokens_[at_++];
  }

  bool Accept(std::string_view token) {
    const bool found = at_ < tokens_.size() && tokens_[at_] == token;
    if (found) ++at_;
    return found;
  }

  void Expect(std::initializer_list<std::string> tokens) {
    for (const std::string& token : tokens) {
      if (!Accept(token)) Reject("expected " + token + ", not " + Next());
    }
  }

  int64_t NextNumber() { return std::stoll(Next()); }
  Type NextType() { return TypeNamed(Next().substr(1)); }

  int Add(const std::string& name, Register contents) {
    kernel_.registers.push_back(contents);
    return names_[name] = static_cast<int>(kernel_.registers.size()) - 1;
  }

  Kernel ReadKernel() {
    kernel_ = {};
    names_.clear();
    Add("%tid.x", {32});
    Add("%ctaid.x", {32});
    Expect({"("});
    do {
      Expect({".param"});
      const uint64_t address = 8 * kernel_.parameter_bytes.size();
      kernel_.parameter_bytes.push_back(NextType().bits / 8);
      Add(Next(), {.constant = address});
    } while (Accept(","));
    Expect({")", ".reqntid"});
    kernel_.threads = static_cast<int>(NextNumber());
    while (Accept(",")) Expect({"1"});
    if (Accept(".minnctapersm")) NextNumber();
    Expect({"{"});
    ReadBody();
    return std::move(kernel_);
  }

  void ReadBody() {
    std::map<std::string, size_t> labels;
    std::map<size_t, std::string> branches;
    for (int depth = 1; depth > 0;) {
      if (Accept("{")) {
        ++depth;
      } else if (Accept("}")) {
        --depth;
      } else if (Accept(".reg")) {
        ReadRegisters();
      } else if (Accept(".shared")) {
        ReadSharedArray();
      } else if (at_ + 1 < tokens_.size() && tokens_[at_ + 1] == ":") {
        labels[Next()] = kernel_.code.size();
        Next();
      } else {
        kernel_.code.push_back(ReadInstruction(branches));
      }
    }
    for (const auto& [place, label] : branches) {
      if (!labels.contains(label)) Reject("there is no label " + label);
      kernel_.code[place].offset = static_cast<int64_t>(labels[label]);
    }
  }

  void ReadRegisters() {
    const int bits = NextType().bits;
    const std::string name = Next();
    if (Accept("<")) {
      for (int64_t i = NextNumber(); i-- > 0;) Add(name + std::to_string(i), {bits});
      Expect({">"});
    } else {
      Add(name, {bits});
    }
    Expect({";"});
  }

  // Each array has just the alignment that it asks for.
  void ReadSharedArray() {
    Expect({".align"});
    const uint64_t alignment = NextNumber();
    Expect({".b8"});
    uint64_t end = 0;
    uint64_t total = 0;
    for (const auto& [address, bytes] : kernel_.shared) {
      end = address + bytes;
      total += bytes;
    }
    const uint64_t address = ((end / kGapBytes + 2) * kGapBytes) + alignment;
    Add(Next(), {.constant = address});
    Expect({"["});
    const uint64_t bytes = NextNumber();
    Expect({"]", ";"});
    if (total + bytes > kMostSharedBytes) Reject("too much shared memory");
    kernel_.shared.push_back({address, bytes});
  }

  int ReadOperand() {
    const std::string& word = Next();
    if (const auto found = names_.find(word); found != names_.end()) return found->second;
    const std::optional<uint64_t> number = Number(word);
    if (!number) Reject("nothing is called " + word);
    return Add(word, {.constant = number});
  }

  // Adds one operand, or those of a list in braces.
  void ReadOperands(std::vector<int>& operands) {
    const bool list = Accept("{");
    do {
      operands.push_back(ReadOperand());
    } while (list && Accept(","));
    if (list) Expect({"}"});
  }

  void ReadAddress(Instruction& access) {
    Expect({"["});
    access.sources.push_back(ReadOperand());
    if (Accept("+")) access.offset = NextNumber();
    Expect({"]"});
  }

  void ReadAccess(Modifiers& modifiers, Instruction& access) {
    const bool load = access.kind == Instruction::kLoad;
    modifiers.Take("volatile");
    if (modifiers.Take("global")) {
      access.space = load && modifiers.Take("nc") ? Space::kReadOnly : Space::kGlobal;
    } else if (modifiers.Take("shared")) {
      access.space = Space::kShared;
    } else if (load && modifiers.Take("param")) {
      access.space = Space::kParameter;
    } else {
      Reject("generic or local memory");
    }
    size_t count = modifiers.Take("v2") ? 2 : 1;
    if (modifiers.Take("v4")) count = 4;
    access.type = modifiers.TakeType();
    load ? ReadOperands(access.results) : ReadAddress(access);
    Expect({","});
    load ? ReadAddress(access) : ReadOperands(access.sources);
    if (access.results.size() + access.sources.size() != count + 1) Reject("the wrong count");
    if (count * access.type.bits > 128) Reject("more than 128 bits");
  }

  void ReadComputation(const std::string& opcode, Modifiers& modifiers, Instruction& instruction) {
    ReadOperands(instruction.results);
    while (Accept(",")) ReadOperands(instruction.sources);
    const int results = static_cast<int>(instruction.results.size());
    const int sources = static_cast<int>(instruction.sources.size());
    if (opcode == "shfl" && modifiers.Take("sync") && modifiers.Take("bfly") &&
        modifiers.Take("b32") && sources == 4) {
      instruction.kind = Instruction::kShuffle;
    } else if (opcode == "mov" && results > 1) {
      instruction.kind = Instruction::kUnpack;
      instruction.type = {'b', modifiers.TakeType().bits / results};
    } else {
      instruction.operation = Decode(opcode, modifiers, sources);
    }
  }

  Instruction ReadInstruction(std::map<size_t, std::string>& branches) {
    Instruction instruction;
    const auto first = tokens_.begin() + static_cast<ptrdiff_t>(at_);
    instruction.text = absl::StrJoin(first, std::find(first, tokens_.end(), ";"), " ");
    try {
      if (Accept("@")) {
        instruction.guard_truth = !Accept("!");
        instruction.guard = ReadOperand();
      }
      const std::vector<std::string> words = absl::StrSplit(Next(), '.');
      const std::string& opcode = words[0];
      Modifiers modifiers({words.begin() + 1, words.end()});
      if (opcode == "ld" || opcode == "st") {
        instruction.kind = opcode == "ld" ? Instruction::kLoad : Instruction::kStore;
        ReadAccess(modifiers, instruction);
      } else if (opcode == "bra") {
        instruction.kind = Instruction::kBranch;
        if (instruction.guard < 0) modifiers.Take("uni");
        branches[kernel_.code.size()] = Next();
      } else if (opcode == "ret") {
        instruction.kind = Instruction::kReturn;
      } else if (opcode == "bar" && modifiers.Take("sync") && Accept("0")) {
        instruction.kind = Instruction::kBarrier;
      } else {
        ReadComputation(opcode, modifiers, instruction);
      }
      if (!modifiers.empty()) Reject("an unknown modifier");
      for (const int result : instruction.results) {
        if (kernel_.registers[result].constant) Reject("a constant as the result");
      }
      Expect({";"});
    } catch (const std::runtime_error& error) {
      Reject(instruction.text + ": " + error.what());
    }
    return instruction;
  }

  std::vector<std::string> tokens_;
  size_t at_ = 0;
  // The kernel that is being read, and its registers by name.
  Kernel kernel_;
  std::unordered_map<std::string, int> names_;
};

}  // namespace

std::map<std::string, Kernel> Parse(std::string_view text) { return Parser(text).ReadModule(); }

}  // namespace ferry::ptx
