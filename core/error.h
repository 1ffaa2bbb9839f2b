#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "einjit/error.h"

namespace einjit {

// Joins strings, characters and numbers into a message.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  const auto append = [&text]<class Part>(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part> && !std::is_same_v<Part, char>) {
      text += std::to_string(part);
    } else if constexpr (requires { part.is_open(); }) {
      text += to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

inline void ensure(bool invariant, const char* what) {
  if (!invariant) throw InternalError(what);
}

}  // namespace einjit
