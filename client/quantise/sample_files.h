// The samples that --calibrate names.

#pragma once

#include <string>
#include <vector>

#include "client/quantise/samples.h"
#include "common/arrays/input_files.h"

namespace ferry {

// `path` is a .npz or a .npy that holds samples along its arrays' first axes, an image, or a folder
// of any of these. `images` reads images, which are cut to the sizes in `dims`; without it they are
// refused. Files are read as the samples are asked for. Both this and those calls throw Error.
Samples SamplesIn(const std::string& path, const std::vector<Port>& inputs,
                  const SymbolValues& dims, InputFiles::Decoder images = nullptr);

}  // namespace ferry
