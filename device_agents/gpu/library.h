// A driver's library, opened at run time so that one program serves machines with and without it.

#pragma once

#include <initializer_list>

namespace ferry {

// It stays open until the process ends, as drivers leave threads and exit handlers behind.
class DriverLibrary {
 public:
  // Throws Error, which gives the `cure`, if it cannot be opened. `what` is "the driver" or such.
  DriverLibrary(const char* file, const char* what, const char* cure);

  // Takes the first of the symbols that it has. Throws Error if there is none.
  template <typename Function>
  void Find(Function*& function, std::initializer_list<const char*> symbols) const {
    function = reinterpret_cast<Function*>(Address(symbols));
  }

 private:
  void* Address(std::initializer_list<const char*> symbols) const;

  const char* file_;
  void* handle_;
};

}  // namespace ferry
