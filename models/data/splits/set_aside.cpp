#include "models/data/splits/set_aside.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "sim/base/log.h"
#include "sim/base/random.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

bool shares_out(const Settings& settings) {
  return share_in(settings, kValidationSet) + share_in(settings, kPublicSet) +
             share_in(settings, kServerSet) >
         0;
}

bool measures_constants(const Settings& settings) {
  return (is_switched_on(settings, "normalize") && !settings.node("normalize").is_map()) ||
         (settings.has("missing") &&
          (settings.is("missing", "mean") || settings.is("missing", "median")));
}

/// Takes a share of all `count` training examples from those that are left.
void draw_set(const char* key, std::int64_t count, const Split& train, const Settings& settings,
              SetAside& aside) {
  std::vector<ExampleIds> ranked;
  for (const ExampleIds& examples : train.by_label) {
    ranked.push_back(on_side(aside.sides, Side::kTrain, examples));
    Random(random_key(0, key, std::ssize(ranked))).shuffle(ranked.back());
    std::ranges::reverse(ranked.back());
  }
  const ExampleIds open = on_side(aside.sides, Side::kTrain, train.usable());
  const double share =
      share_in(settings, key) * (static_cast<double>(count) / static_cast<double>(open.size()));
  const Sides sides = hold_out(aside.kin, ranked, share);
  for (const ExampleId example : open) aside.sides[example] = sides[example];
  const ExampleIds& held = aside.sets[key] = on_side(sides, Side::kHeldOut, open);
  const std::int64_t left = share < 1 ? std::ranges::count(aside.sides, Side::kTrain) : 0;
  if (held.empty() || left == 0)
    settings.fail(key, text("holds out {} of the {} training examples, and leaves {}", held.size(),
                            count, left));
}

std::int64_t examples_in(const GivenSets& given) {
  std::int64_t count = 0;
  for (const auto& [name, size] : given) count += size;
  return count;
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
  for (const Sides* each : {&sides, &local_test}) {
    if (!each->empty()) examples = on_side(*each, Side::kTrain, std::move(examples));
  }
  return examples;
}

SetAside set_aside(const Split& train, std::optional<int> overlap, const GivenSets& given,
                   const Settings& settings) {
  SetAside aside;
  if (sets_aside(settings)) aside.kin = find_kinship(train, overlap);
  const std::int64_t count = train.size() - examples_in(given);
  if (!given.empty() || shares_out(settings)) aside.sides.resize(count, Side::kTrain);
  for (const auto& [name, size] : given) {
    ExampleIds& examples = aside.sets[name] = ExampleIds(size);
    std::iota(examples.begin(), examples.end(), std::ssize(aside.sides));
    aside.sides.insert(aside.sides.end(), size, Side::kHeldOut);
  }
  for (const char* key : {kValidationSet, kPublicSet, kServerSet}) {
    if (share_in(settings, key) > 0) draw_set(key, count, train, settings, aside);
  }
  if (share_in(settings, "local_test") > 0 && (overlap || measures_constants(settings))) {
    aside.local_test = draw_local_test(aside, train, settings);
    if (aside.learning(train.usable()).empty())
      settings.fail("local_test", "leaves no example to train on; lower it");
  }
  return aside;
}

bool sets_aside(const Settings& settings) {
  return shares_out(settings) || share_in(settings, "local_test") > 0;
}

bool is_switched_on(const Settings& settings, const char* key) {
  if (!settings.has(key)) return false;
  return settings.node(key).is_map() ||
         checked({.type = Type::kFlag}, settings.node(key), settings.path(key)).is("true");
}

void split_off_test(RawData& raw, const GivenSets& given, double share) {
  Split view = raw.train.view();
  view.index_labels(std::ranges::max(view.labels) + 1);
  std::vector<ExampleIds> ranked = view.by_user.empty() ? view.by_label : view.by_user;
  const std::int64_t count = view.size() - examples_in(given);
  for (std::int64_t stratum = 0; stratum < std::ssize(ranked); ++stratum) {
    std::erase_if(ranked[stratum], [&](ExampleId example) { return example >= count; });
    Random(random_key(0, "test split", stratum)).shuffle(ranked[stratum]);
  }
  Sides sides = hold_out(find_kinship(view, raw.overlap), ranked, share);
  std::fill(sides.begin() + count, sides.end(), Side::kTrain);
  raw.test = raw.train.select(on_side(sides, Side::kHeldOut, view.usable()));
  raw.train = raw.train.select(on_side(sides, Side::kTrain, view.usable()));
}

}  // namespace starling
