#include "models/data/splits/set_aside.h"

#include <algorithm>
#include "sim/base/random.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

double share_in(const Settings& settings, const char* key) {
  return settings.has(key) ? settings.number(key) : 0;
}

bool measures_constants(const Settings& settings) {
  return (is_switched_on(settings, "normalize") && !settings.node("normalize").is_map()) ||
         (settings.has("missing") &&
          (settings.is("missing", "mean") || settings.is("missing", "median")));
}

Sides draw_validation(const Kinship& kin, const Split& train, const Settings& settings) {
  std::vector<ExampleIds> ranked = train.by_label;
  std::int64_t labels_drawn = 0;
  for (ExampleIds& examples : ranked) {
    Random(random_key(0, "validation", ++labels_drawn)).shuffle(examples);
    std::ranges::reverse(examples);
  }
  Sides sides = hold_out(kin, ranked, settings.number("validation"));
  const std::int64_t held = std::ranges::count(sides, Side::kHeldOut);
  const std::int64_t left = std::ranges::count(sides, Side::kTrain);
  if (held == 0 || left == 0) {
    settings.fail("validation", text("holds out {} of the {} training examples, and leaves {}",
                                     held, sides.size(), left));
  }
  return sides;
}

Sides draw_local_test(const SetAside& aside, const Split& train, const Settings& settings) {
  std::vector<ExampleIds> ranked = train.by_user.empty() ? train.by_label : train.by_user;
  std::int64_t lists_drawn = 0;
  for (ExampleIds& examples : ranked) {
    examples = aside.learning(std::move(examples));
    Random(random_key(0, "local test", ++lists_drawn)).shuffle(examples);
  }
  return hold_out(aside.kin, ranked, settings.number("local_test"));
}

}  // namespace

ExampleIds SetAside::learning(ExampleIds examples) const {
  for (const Sides* sides : {&validation, &local_test}) {
    if (!sides->empty()) examples = on_side(*sides, Side::kTrain, std::move(examples));
  }
  return examples;
}

SetAside set_aside(const Split& train, std::optional<int> overlap, std::int64_t given_validation,
                   const Settings& settings) {
  SetAside aside;
  if (sets_aside(settings)) aside.kin = find_kinship(train, overlap);
  if (given_validation > 0) {
    aside.validation.resize(train.size() - given_validation, Side::kTrain);
    aside.validation.resize(train.size(), Side::kHeldOut);
  } else if (share_in(settings, "validation") > 0) {
    aside.validation = draw_validation(aside.kin, train, settings);
  }
  if (share_in(settings, "local_test") > 0 && (overlap || measures_constants(settings))) {
    aside.local_test = draw_local_test(aside, train, settings);
    if (aside.learning(train.usable()).empty())
      settings.fail("local_test", "leaves no example to train on; lower it");
  }
  return aside;
}

bool sets_aside(const Settings& settings) {
  return share_in(settings, "validation") > 0 || share_in(settings, "local_test") > 0;
}

bool is_switched_on(const Settings& settings, const char* key) {
  if (!settings.has(key)) return false;
  return settings.node(key).is_map() ||
         checked({.type = Type::kFlag}, settings.node(key), settings.path(key)).is("true");
}

}  // namespace starling
