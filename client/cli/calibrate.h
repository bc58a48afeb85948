// --precision int8, with --calibrate and the flags that go with it. These throw Error.

#pragma once

#include <optional>

#include "client/cli/commands.h"
#include "client/model.h"
#include "client/quantise/quantise.h"

namespace ferry::cli {

// Alone or in a list.
bool AsksForInt8(const Flags& flags);

// Refuses those flags where they would have no effect.
void CheckCalibrationFlags(const Flags& flags);

// The model to compile for int8. It is quantised if there are samples, and the report is then
// summed up in a note, or left in `report` if that is given.
Model InInt8(const Model& model, const SymbolValues& dims, const Flags& flags, Console& console,
             std::optional<QuantisationReport>* report = nullptr);

// The model to compile for the one precision that the flags name.
Model AtPrecision(const Model& model, const Flags& flags, Console& console,
                  std::optional<QuantisationReport>* report = nullptr);

}  // namespace ferry::cli
