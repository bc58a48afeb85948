// The --input flags, with those that say how images are prepared. These throw Error.

#pragma once

#include "client/cli/commands.h"
#include "client/model.h"
#include "common/arrays/input_files.h"

namespace ferry::cli {

// It sets `has_image`, which must outlive it, when it meets one.
InputFiles::Decoder ImageDecoder(const ImageFlags& flags, bool& has_image);

InputFiles ReadInputs(const Flags& flags);

// In the types of the model's inputs, with a note for each that was converted.
Feeds FeedsFor(const Model& model, const SymbolValues& dims, const InputFiles& files,
               Console& console);

}  // namespace ferry::cli
