#include "models/training/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace starling {

double Schedule::at(std::int64_t t) const {
  const double after = static_cast<double>(t) - warmup;
  if (after < 0) return static_cast<double>(t + 1) / warmup;
  const double done = std::min(after / length, 1.0);
  switch (kind) {
    case Kind::kStep:
      return std::pow(factor, std::floor(after / length));
    case Kind::kCosine:
      return factor + ((1 - factor) * (1 + std::cos(std::numbers::pi * done)) / 2);
    case Kind::kLinear:
      return 1 - ((1 - factor) * done);
    case Kind::kInverseRoot:
      return 1 / std::sqrt(1 + (after / length));
    default:
      return 1;
  }
}

ScheduleRegistry builtin_schedules() {
  using enum Schedule::Kind;
  ScheduleRegistry registry(
      "schedule", "name",
      {{"warmup", Type::kInteger, "0",
        "The rate first rises in this many even steps; t starts after them."}});
  const auto add = [&](const char* name, Schedule::Kind kind, const char* summary,
                       Schema parameters) {
    registry.add({name, summary, "", std::move(parameters)}, [=](const Settings& settings) {
      const auto number = [&](const char* key) {
        return settings.has(key) ? settings.number(key) : 1;
      };
      return Schedule{kind, number("length"), number("factor"), number("warmup")};
    });
  };
  const Parameter length{"length", Type::kInteger, kRequired,
                         "Give it in a learner's steps or, under a server, in rounds.", kCount};
  const Parameter decay{"factor", Type::kNumber, kRequired, "Give the decay, such as 0.99.",
                        kShare};
  const Parameter last{"factor", Type::kNumber, "0",
                       "The share of the rate that is left at the end.", kShare};
  add("constant", kConstant, "The rate stays.", {});
  add("step", kStep, "The rate is multiplied by factor^floor(t / length).", {length, decay});
  add("exponential", kStep, "The rate is multiplied by factor^t.", {decay});
  add("cosine", kCosine, "The rate falls along half a cosine until t is length, then stays.",
      {length, last});
  add("linear", kLinear, "The rate falls in a line until t is length, then stays.", {length, last});
  add("inverse-sqrt", kInverseRoot, "The rate is divided by sqrt(1 + t / length).", {length});
  return registry;
}

}  // namespace starling
