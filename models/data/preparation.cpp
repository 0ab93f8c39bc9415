#include <algorithm>
#include <cmath>
#include "models/data/task_setting.h"
#include "models/data/test_split.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

void hold_out(Dataset& data, const Settings& settings) {
  std::vector<bool> held(data.train.size());
  data.validation = draw_validation(data.train.by_label, settings.number("validation"));
  for (const ExampleIds& examples : data.validation) {
    for (const ExampleId example : examples) held[example] = true;
  }
  for (auto* lists : {&data.train.by_label, &data.train.by_user}) {
    for (ExampleIds& examples : *lists)
      std::erase_if(examples, [&](ExampleId example) { return held[example]; });
  }
  const auto count = std::count(held.begin(), held.end(), true);
  if (count == 0 || count == data.train.size())
    settings.fail("validation",
                  text("holds out {} of the {} training examples", count, data.train.size()));
}

/// Over the examples that devices may hold. A constant feature becomes 0.
void measure(const Dataset& data, std::int64_t groups, Normalization& normal) {
  const Split& train = data.train;
  const std::int64_t features = data.shape.numbers();
  const ExampleIds examples = train.usable();
  const auto for_each_number = [&](const auto& visit) {
    for (const std::int64_t example : examples) {
      for (std::int64_t run = 0, at = example * features; run < features / normal.run; ++run) {
        for (const std::int64_t end = at + normal.run; at < end; ++at)
          visit(run % groups, train.pixels.empty() ? train.numbers[at] : train.pixels[at] / 255.0);
      }
    }
  };
  const std::int64_t each = std::ssize(examples) * features / groups;
  normal.mean.assign(groups, 0);
  normal.deviation.assign(groups, 0);
  for_each_number([&](std::int64_t group, double x) { normal.mean[group] += x; });
  for (double& mean : normal.mean) mean /= static_cast<double>(each);
  for_each_number([&](std::int64_t group, double x) {
    normal.deviation[group] += (x - normal.mean[group]) * (x - normal.mean[group]);
  });
  for (std::int64_t group = 0; group < groups; ++group) {
    const double deviation = std::sqrt(normal.deviation[group] / static_cast<double>(each));
    normal.deviation[group] = deviation > 1e-9 * std::abs(normal.mean[group]) ? deviation : 1;
  }
}

bool is_on(const Settings& settings, const char* key) {
  return settings.node(key).is_map() ||
         checked({.type = Type::kFlag}, settings.node(key), settings.path(key)).is("true");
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
    // A code must stay whole, and scaling would make a rare category's 1 huge.
    for (std::int64_t at = 0; data.is_table && at < std::ssize(description.is_category); ++at) {
      if (!description.is_category[at]) continue;
      normal.mean[at] = 0;
      normal.deviation[at] = 1;
    }
  }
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
  if (settings.number("validation") > 0) hold_out(data, settings);
  if (is_on(settings, "normalize")) normalize(data, description, settings);
  if (is_on(settings, "augment")) read_augmentation(data, settings);
  data.has_whole_features = has_whole_features(data.train) && has_whole_features(data.test);
  description.json = data_json(data, description);
  data.description = std::make_shared<const DataDescription>(std::move(description));
}

}  // namespace starling
