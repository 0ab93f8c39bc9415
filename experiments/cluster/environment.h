#pragma once

#include <cstdlib>

#include "sim/io/strings.h"

namespace starling {

/// Empty if it is not set.
inline std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any.
  return value != nullptr ? value : "";
}

inline std::optional<std::int64_t> integer_variable(const char* name) {
  return parse_integer(variable(name));
}

}  // namespace starling
