#include <algorithm>
#include <cmath>
#include "models/data/description.h"
#include "models/data/set_aside.h"
#include "models/data/task_setting.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

void take_out_validation(Dataset& data, const Sides& sides) {
  data.validation.clear();
  for (const ExampleIds& examples : data.train.by_label)
    data.validation.push_back(on_side(sides, Side::kHeldOut, examples));
  for (auto* lists : {&data.train.by_label, &data.train.by_user}) {
    for (ExampleIds& examples : *lists)
      examples = on_side(sides, Side::kTrain, std::move(examples));
  }
}

/// Over the examples that no model is scored on. A constant feature becomes 0.
void measure(const Dataset& data, std::int64_t groups, Normalization& normal) {
  const Split& train = data.train;
  const std::int64_t features = data.shape.numbers();
  const ExampleIds examples = data.set_aside->learning(train.usable());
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
    data.set_aside =
        std::make_shared<const SetAside>(set_aside(data.train, data.overlap, 0, settings));
  }
  if (!data.set_aside->validation.empty()) take_out_validation(data, data.set_aside->validation);
  if (data.overlap)
    data.examples_per_record = std::max(data.examples_per_record, *data.overlap + 1);
  if (is_switched_on(settings, "normalize")) normalize(data, description, settings);
  if (is_switched_on(settings, "augment")) read_augmentation(data, settings);
  data.has_whole_features = has_whole_features(data.train) && has_whole_features(data.test);
  description.json = data_json(data, description);
  data.description = std::make_shared<const DataDescription>(std::move(description));
}

}  // namespace starling
