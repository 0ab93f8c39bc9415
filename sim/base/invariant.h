#pragma once

#include <source_location>
#include <stdexcept>
#include <string>

namespace starling {

[[noreturn, gnu::cold, gnu::noinline]] inline void report_broken_invariant(
    const char* claim, const std::source_location& where) {
  throw std::runtime_error(std::string("this is a fault in Starling; please report it. In ") +
                           where.function_name() + " it does not hold that " + claim);
}

/// States what holds unless Starling itself is wrong. It is checked in every build, since a run
/// that fails is better than a wrong number.
inline void invariant(bool holds, const char* claim,
                      const std::source_location& where = std::source_location::current()) {
  if (!holds) [[unlikely]]
    report_broken_invariant(claim, where);
}

}  // namespace starling
