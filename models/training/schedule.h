// Public API.
#pragma once

#include <cstdint>
#include <functional>
#include "sim/settings/registry.h"

namespace starling {

/// How the learning rate changes with t: a learner's steps so far, or under a server the round.
struct Schedule {
  enum class Kind : std::uint8_t { kConstant, kStep, kCosine, kLinear, kInverseRoot };

  Kind kind = Kind::kConstant;
  double length = 1;
  double factor = 1;
  double warmup = 0;

  bool is_constant() const { return kind == Kind::kConstant && warmup == 0; }
  /// What multiplies train.lr. t counts from 0.
  double at(std::int64_t t) const;
  bool operator==(const Schedule&) const = default;
};

using ScheduleRegistry = Registry<std::function<Schedule(const Settings&)>>;

ScheduleRegistry builtin_schedules();

}  // namespace starling
