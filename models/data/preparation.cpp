#include <algorithm>
#include <cctype>
#include <cmath>
#include "models/data/description.h"
#include "models/data/splits/set_aside.h"
#include "models/data/task_setting.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

void take_out_sets(Dataset& data, const Settings& settings) {
  const Sides& sides = data.set_aside->sides;
  data.sets = data.set_aside->sets;
  if (const auto validation = data.sets.extract(kValidationSet)) {
    data.validation.assign(data.train.by_label.size(), {});
    for (const ExampleId example : validation.mapped())
      data.validation[data.train.labels[example]].push_back(example);
  }
  for (const std::string& name : data.further_tests()) {
    const auto is_plain = [](unsigned char letter) {
      return std::islower(letter) != 0 || std::isdigit(letter) != 0 || letter == '_';
    };
    if (name.empty() || !std::ranges::all_of(name, is_plain))
      throw InputError(settings.node(settings.has("tests") ? "tests" : "name").where,
                       text("data.tests has the name {}, but a column's name has only lower-case "
                            "letters, digits and underscores",
                            quote(name)));
  }
  for (auto* lists : {&data.train.by_label, &data.train.by_user}) {
    for (ExampleIds& examples : *lists)
      examples = on_side(sides, Side::kTrain, std::move(examples));
  }
}

double exact_number(const Split& split, std::int64_t at) {
  if (!split.pixels.empty()) return split.pixels[at] / 255.0;
  return split.remainders.empty() ? split.numbers[at]
                                  : double{split.numbers[at]} + split.remainders[at];
}

/// Over the examples that no model is scored on. A constant feature becomes 0.
void measure(const Dataset& data, std::int64_t groups, Normalization& normal) {
  const Split& train = data.train;
  const std::int64_t features = data.shape.numbers();
  const ExampleIds examples = data.set_aside->learning(train.usable());
  const auto for_each_number = [&](const auto& visit) {
    for (const std::int64_t example : examples) {
      std::int64_t at = train.windows.first_number(example, features);
      for (std::int64_t run = 0; run < features / normal.run; ++run) {
        for (const std::int64_t end = at + normal.run; at < end; ++at)
          visit(run % groups, exact_number(train, at));
      }
    }
  };
  const std::int64_t each = std::ssize(examples) * features / groups;
  // A sum of differences from one example is exact for a constant, however large.
  const std::int64_t first = train.windows.first_number(examples.at(0), features);
  for (std::int64_t group = 0; group < groups; ++group)
    normal.mean.push_back(exact_number(train, first + (group * normal.run)));
  std::vector<double> sums(groups);
  normal.deviation.assign(groups, 0);
  for_each_number([&](std::int64_t group, double x) { sums[group] += x - normal.mean[group]; });
  for (std::int64_t group = 0; group < groups; ++group)
    normal.mean[group] += sums[group] / static_cast<double>(each);
  for_each_number([&](std::int64_t group, double x) {
    normal.deviation[group] += (x - normal.mean[group]) * (x - normal.mean[group]);
  });
  for (std::int64_t group = 0; group < groups; ++group) {
    const double deviation = std::sqrt(normal.deviation[group] / static_cast<double>(each));
    normal.deviation[group] = deviation > 1e-13 * std::abs(normal.mean[group]) ? deviation : 1;
  }
}

/// A float cannot tell apart numbers that are close together and far from 0, as Unix times are. So
/// their mean is taken off here, before they are rounded, and not as they are read.
void move_origin(Dataset& data, Normalization& normal) {
  constexpr double kMostDeviationsFromZero = 256;
  std::vector<double> origin(normal.mean.size());
  for (std::size_t group = 0; group < origin.size(); ++group) {
    if (std::abs(normal.mean[group]) > kMostDeviationsFromZero * normal.deviation[group])
      std::swap(origin[group], normal.mean[group]);
  }
  if (std::ranges::count(origin, 0) == std::ssize(origin)) return;
  for (Split* split : {&data.train, &data.test}) {
    const auto moved = std::make_shared<MappedVector<float>>(split->numbers.size());
    for (std::int64_t at = 0; at < std::ssize(*moved); ++at) {
      (*moved)[at] = static_cast<float>(exact_number(*split, at) -
                                        origin[at / normal.run % std::ssize(origin)]);
    }
    split->numbers = *moved;
    split->storage = moved;
  }
  normal.origin = std::move(origin);
}

void normalize(Dataset& data, const DataDescription& description, const Settings& settings) {
  if (data.task == TaskKind::kNextToken || !description.tokens.empty())
    settings.fail("normalize", "would change the tokens, which must stay whole numbers");
  const bool by_column = data.is_table && data.shape.positions() > 1;
  const std::int64_t groups = by_column ? data.shape.width : data.shape.channels;
  Normalization normal{.run = by_column ? 1 : data.shape.positions()};
  if (settings.node("normalize").is_map()) {
    const Settings given(
        settings.node("normalize"),
        {{"mean", Type::kStructure, kRequired}, {"std", Type::kStructure, kRequired}},
        settings.path("normalize"));
    const auto read = [&](const char* key, Range range) {
      const Node& node = given.node(key);
      std::vector<double> numbers;
      for (const Node& item : node.is_list() ? node.items : std::vector(groups, node))
        numbers.push_back(
            read_number({.type = Type::kNumber, .range = range}, item, given.path(key)));
      if (std::ssize(numbers) != groups)
        given.fail(key, text("must be one number, or a list of {}", groups));
      return numbers;
    };
    normal.mean = read("mean", kAnyNumber);
    normal.deviation = read("std", kPositive);
  } else {
    measure(data, groups, normal);
    data.measured_constants.emplace_back(
        "normalize",
        "Give constants that are public, as in data.normalize: {mean: 0.5, std: 0.25}");
    // A code must stay whole, and scaling would make a rare category's 1 huge.
    for (std::int64_t at = 0; data.is_table && at < std::ssize(description.is_category); ++at) {
      if (!description.is_category[at]) continue;
      normal.mean[at] = 0;
      normal.deviation[at] = 1;
    }
  }
  // A shifted image is filled with zeros, which must keep their meaning.
  if (data.train.pixels.empty() && !is_switched_on(settings, "augment") && !data.redraw)
    move_origin(data, normal);
  data.train.normalization = data.test.normalization = normal;
}

void read_augmentation(Dataset& data, const Settings& settings) {
  if (data.is_table || data.shape.positions() == 1)
    settings.fail("augment", "is for images, and this data is not");
  data.augmentation = {4, true};
  if (!settings.node("augment").is_map()) return;
  const Settings given(
      settings.node("augment"),
      {{"crop", Type::kInteger, "0", "", {.max = 1000}}, {"flip", Type::kFlag, "false"}},
      settings.path("augment"));
  data.augmentation = {given.count("crop"), given.flag("flip")};
}

/// A float of 2^24 may be what a larger number was rounded to.
bool has_whole_features(const Split& split) {
  return split.normalization.mean.empty() && std::ranges::all_of(split.numbers, [](float number) {
           return std::abs(number) < 0x1p24F && number == std::floor(number);
         });
}

}  // namespace

void prepare(Dataset& data, const Settings& settings) {
  fit_to_task(data, settings);
  DataDescription description = data.description ? *data.description : DataDescription();
  if (!data.set_aside) {
    for (const auto& [name, path] : paths_of_further_sets(settings))
      settings.fail(name.starts_with(kTestSetPrefix) ? "tests" : name,
                    text("has a path, but no files can be added to the data {}; give a share, or "
                         "give all the data as files",
                         quote(settings.text("name"))));
    data.set_aside =
        std::make_shared<const SetAside>(set_aside(data.train, data.overlap, {}, settings));
  }
  if (!data.set_aside->sides.empty()) take_out_sets(data, settings);
  for (const char* key : {"normalize", "augment"}) {
    if (!data.columns.empty() && is_switched_on(settings, key))
      settings.fail(key, "cannot tell which of the named features it is for; apply it beforehand");
  }
  if (data.overlap)
    data.examples_per_record = std::max(data.examples_per_record, *data.overlap + 1);
  if (is_switched_on(settings, "normalize")) normalize(data, description, settings);
  for (Split* split : {&data.train, &data.test}) split->remainders = std::vector<float>();
  if (is_switched_on(settings, "augment")) read_augmentation(data, settings);
  data.has_whole_features = has_whole_features(data.train) && has_whole_features(data.test);
  description.json = data_json(data, description);
  data.description = std::make_shared<const DataDescription>(std::move(description));
}

}  // namespace starling
