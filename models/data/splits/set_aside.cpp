#include "models/data/splits/set_aside.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "sim/base/log.h"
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

void split_off_test(RawData& raw, double share) {
  Split view = raw.train.view();
  view.index_labels(std::ranges::max(view.labels) + 1);
  std::vector<ExampleIds> ranked = view.by_user.empty() ? view.by_label : view.by_user;
  for (std::int64_t stratum = 0; stratum < std::ssize(ranked); ++stratum)
    Random(random_key(0, "test split", stratum)).shuffle(ranked[stratum]);
  const Sides sides = hold_out(find_kinship(view, raw.overlap), ranked, share);
  raw.test = raw.train.select(on_side(sides, Side::kHeldOut, view.usable()));
  raw.train = raw.train.select(on_side(sides, Side::kTrain, view.usable()));
}

std::int64_t place_given_validation(RawData& raw, const Settings& settings,
                                    const std::string& source) {
  RawExamples& train = raw.train;
  RawExamples& given = raw.validation;
  if (given.size() == 0) return 0;
  if (raw.test.size() == 0) {
    raw.test = std::exchange(given, {});
    return 0;
  }
  if (settings.number("validation") > 0) {
    log_warning(source + ": its validation examples are left out, since data.validation is given");
    return 0;
  }
  if (given.shape != train.shape || given.pixels.empty() != train.pixels.empty())
    throw InputError({source}, "its training and validation examples differ in shape or type");
  const std::int64_t first_row = train.rows_in_files();
  if (train.rows.empty()) {
    train.rows.resize(train.size());
    std::iota(train.rows.begin(), train.rows.end(), 0);
  }
  for (ExampleId example = 0; example < given.size(); ++example)
    train.rows.push_back(first_row + given.row_of(example));
  train.rows_read = first_row + given.rows_in_files();
  for (const SourceFile& file : given.files)
    train.files.push_back({file.path, first_row + file.first_row});
  const auto append = [&](auto member) {
    (train.*member).insert((train.*member).end(), (given.*member).begin(), (given.*member).end());
  };
  for (const std::int64_t start : given.windows.starts)
    train.windows.starts.push_back(std::ssize(train.numbers) + start);
  if (!train.remainders.empty() || !given.remainders.empty()) {
    for (RawExamples* split : {&train, &given}) split->remainders.resize(split->numbers.size());
  }
  append(&RawExamples::remainders);
  append(&RawExamples::pixels);
  append(&RawExamples::numbers);
  append(&RawExamples::labels);
  append(&RawExamples::targets);
  append(&RawExamples::label_lists);
  return given.size();
}

}  // namespace starling
