// Some files of Abseil and protobuf include <iostream>, whose initialiser would bring in all of the
// streams and locales: over a third of the embedded runtime. Nothing there uses them, so in its
// private libstdc++ this takes the initialiser's place.

#include <ios>

std::ios_base::Init::Init() = default;
std::ios_base::Init::~Init() = default;
