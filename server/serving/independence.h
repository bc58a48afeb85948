// Whether a model may be batched: each row of its outputs must depend on that row of its inputs
// alone. These throw Error, with the reason, if that is not shown.

#pragma once

#include "server/serving/release.h"

namespace ferry::serving {

// What its shapes tell.
void RequireRows(const Release& release);

// Runs rows alone, and at each place among neighbours that change. Neighbours must not change a
// bit of a row, and being alone must change it by no more than rounding does.
void RequireIndependentRows(const Release& release, ClientSession& session);

}  // namespace ferry::serving
