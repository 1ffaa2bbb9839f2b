#pragma once

#include <stdexcept>
#include <string>

namespace einjit {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A user's mistakes. Each becomes the Python exception of the same name.
struct ValueError : Error {
  using Error::Error;
};
struct TypeError : Error {
  using Error::Error;
};
struct IndexError : Error {
  using Error::Error;
};
struct MemoryError : Error {
  using Error::Error;
};

// A size that overflows 64 bits, or a documented limit passed.
struct LimitError : ValueError {
  using ValueError::ValueError;
};

// The interrupt hook asked for the work to stop.
struct Interrupted : Error {
  Interrupted() : Error("interrupted") {}
};

// Our bug, never the user's.
struct InternalError : Error {
  explicit InternalError(const std::string& what) : Error("einjit internal error: " + what) {}
};

}  // namespace einjit
