#include "client/cli/inputs.h"

#include <memory>
#include <utility>

#include "common/arrays/conversion.h"
#include "common/status.h"

namespace ferry::cli {

InputFiles::Decoder ImageDecoder(const ImageFlags& flags, bool& has_image) {
  return [preprocessor = Preprocessor(flags),
          &has_image](std::string_view contents) -> InputFiles::Maker {
    std::optional<Image> decoded = DecodeImage(contents);
    if (!decoded) return nullptr;
    has_image = true;
    return [preprocessor, image = std::make_shared<const Image>(*std::move(decoded))](
               const Port& input) { return preprocessor.Apply(*image, input); };
  };
}

InputFiles ReadInputs(const Flags& flags) {
  bool has_image = false;
  InputFiles files(flags.inputs, ImageDecoder(flags.image, has_image));
  if (!has_image && flags.calibration.samples.empty() && flags.image != ImageFlags()) {
    Fail(
        "--resize, --mean, --std, --white and --bgr prepare images, but no --input is a JPEG or a "
        "PNG");
  }
  return files;
}

Feeds FeedsFor(const Model& model, const SymbolValues& dims, const InputFiles& files,
               Console& console) {
  std::vector<Port> inputs = model.interface.inputs;
  CheckDims(inputs, dims);
  FixDims(inputs, dims);
  Feeds feeds = files.FeedsFor(inputs);
  for (const std::string& note : ConvertFeeds(inputs, feeds)) console.Note(note);
  return feeds;
}

}  // namespace ferry::cli
