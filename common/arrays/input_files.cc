#include "common/arrays/input_files.h"

#include <algorithm>
#include <filesystem>

#include "common/about.h"
#include "common/arrays/npy.h"
#include "common/arrays/npz.h"
#include "common/arrays/tensor_file.h"
#include "common/file.h"
#include "common/status.h"

namespace ferry {
namespace {

// Where NAME ends in NAME=FILE. Both may hold '=', so the first reading that names a file wins.
size_t EndOfName(const std::string& flag) {
  std::error_code ignored;
  if (std::filesystem::exists(flag, ignored)) return std::string::npos;
  const size_t first = flag.find('=');
  for (size_t at = first; at != std::string::npos; at = flag.find('=', at + 1)) {
    if (std::filesystem::exists(flag.substr(at + 1), ignored)) return at;
  }
  return first;
}

}  // namespace

Tensor InputFiles::Array::For(const Port& input) const {
  const Maker* make = std::get_if<Maker>(&contents);
  if (make == nullptr) return std::get<Tensor>(contents);
  return OrThrow(About(path, Catch([&] { return (*make)(input); })));
}

InputFiles::InputFiles(const std::vector<std::string>& flags, const Decoder& decoder) {
  for (const std::string& flag : flags) {
    const size_t end = EndOfName(flag);
    if (end == std::string::npos) {
      Read(std::nullopt, flag, decoder);
    } else {
      Read(flag.substr(0, end), flag.substr(end + 1), decoder);
    }
  }
}

void InputFiles::Read(const std::optional<std::string>& name, const std::string& path,
                      const Decoder& decoder) {
  const Bytes contents = OrThrow(MapFile(path));
  if (LooksLikeNpy(contents.view())) {
    arrays_.push_back({name, std::nullopt, OrThrow(About(path, ParseNpy(contents))), path});
    return;
  }
  if (!LooksLikeNpz(contents.view())) {
    // An ONNX tensor has no magic number, and may start as any other file does.
    const absl::StatusOr<NamedTensor> parsed = ParseOnnxTensor(contents);
    const auto decode = [&] {
      return decoder && !parsed.ok() ? decoder(contents.view()) : nullptr;
    };
    if (const Maker maker = OrThrow(About(path, Catch(decode)))) {
      arrays_.push_back({name, std::nullopt, maker, path});
      return;
    }
    const NamedTensor named =
        OrThrow(About(path + " is not a .npy or .npz file, nor an ONNX tensor", parsed));
    arrays_.push_back({name, named.name, named.tensor, path});
    return;
  }
  Feeds archive = OrThrow(About(path, ParseNpz(contents)));
  if (name && archive.size() != 1) {
    if (!archive.contains(*name)) Fail("%s has no array \"%s\"", path, *name);
    archive = {{*name, archive[*name]}};
  }
  for (const auto& [key, tensor] : archive) {
    arrays_.push_back({name.value_or(key), std::nullopt, tensor, path});
  }
}

Feeds InputFiles::FeedsFor(const std::vector<Port>& inputs) const {
  Feeds feeds;
  std::vector<const Array*> unnamed;
  for (const Array& array : arrays_) {
    std::optional<std::string> name = array.name;
    if (!name && array.suggested_name && FindPort(inputs, *array.suggested_name) != nullptr) {
      name = array.suggested_name;
    }
    if (!name) {
      unnamed.push_back(&array);
    } else if (!feeds.emplace(*name, array.For(InputNamed(inputs, *name))).second) {
      Fail("input \"%s\" is given twice, the second time by %s", *name, array.path);
    }
  }
  // Unnamed arrays go first to the inputs that cannot do without.
  std::vector<Port> takers = inputs;
  std::ranges::stable_partition(takers, [](const Port& port) { return !port.default_value; });
  auto input = takers.begin();
  for (const Array* array : unnamed) {
    while (input != takers.end() && feeds.contains(input->name)) ++input;
    if (input == takers.end()) {
      Fail("no input is left for %s; the model's inputs are: %s", array->path, Describe(inputs));
    }
    feeds.emplace(input->name, array->For(*input));
  }
  return feeds;
}

}  // namespace ferry
