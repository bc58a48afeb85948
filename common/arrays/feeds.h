// A model's inputs by name: checking those that a user gives, and making up those that are absent.
// These functions throw Error.

#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/port.h"
#include "common/size.h"
#include "common/tensor.h"

namespace ferry {

using Feeds = std::map<std::string, Tensor>;

// Null if there is none.
const Port* FindPort(const std::vector<Port>& ports, const std::string& name);
// Refuses a name that is not an input's, listing those that are.
const Port& InputNamed(const std::vector<Port>& inputs, const std::string& name);

// `"x" float32[batch,3], "mask" bool[batch]`, or `none`.
std::string Describe(const std::vector<Port>& ports);

// The symbols in the ports' shapes.
std::set<std::string> SymbolsOf(const std::vector<Port>& ports);

// Reads --dim flags, each NAME=N.
SymbolValues ParseDims(const std::vector<std::string>& flags);
// Refuses a name that no input has, and a negative size.
void CheckDims(const std::vector<Port>& inputs, const SymbolValues& dims);
void FixDims(std::vector<Port>& ports, const SymbolValues& dims);

// Refuses a feed whose name, type or shape is not that of an input, saying what was expected.
// Inputs may be absent. Returns the sizes that the feeds give to symbols.
SymbolValues CheckFeeds(const std::vector<Port>& inputs, const Feeds& feeds);

// Refuses feeds that leave out an input that has no default.
void RequireAllInputs(const std::vector<Port>& inputs, const Feeds& feeds);

// The feed of each input, or else its default.
std::vector<Tensor> InOrder(const std::vector<Port>& inputs, const Feeds& feeds);

// Adds a value for each input that has no feed and no default, the same every time, and returns
// their names. Floats lie in (0, 1]. Integers are 0, which is an index into anything, except that
// booleans and inputs with "mask" in their name are 1, so that they hide nothing.
std::vector<std::string> MakeUpInputs(const std::vector<Port>& inputs, Feeds& feeds);

// A hash that differs if any name, size, type, shape or value does.
std::string Fingerprint(const SymbolValues& dims, const Feeds& feeds);

}  // namespace ferry
