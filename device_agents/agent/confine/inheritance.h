// Takes from a new worker what it has from the agent by birth.

#pragma once

namespace ferry {

// Closes every descriptor but `kept` and standard error, and wipes the variables of the environment
// that no driver reads. Every worker does this first.
void ForgetInheritance(int kept);

}  // namespace ferry
