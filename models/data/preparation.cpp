#include <algorithm>
#include <cmath>
#include "models/data/dataset.h"
#include "sim/random.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

void hold_out(Dataset& data, const Settings& settings) {
  std::vector<bool> held(data.train.size());
  for (ExampleIds& examples : data.train.by_label) {
    ExampleIds& out = data.validation.emplace_back(examples);
    Random(random_key(0, "validation", std::ssize(data.validation))).shuffle(out);
    out.resize(std::llround(settings.number("validation") * static_cast<double>(out.size())));
    std::ranges::sort(out);
    for (const ExampleId example : out) held[example] = true;
    std::erase_if(examples, [&](ExampleId example) { return held[example]; });
  }
  for (ExampleIds& examples : data.train.by_user)
    std::erase_if(examples, [&](ExampleId example) { return held[example]; });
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

void normalize(Dataset& data, const Settings& settings) {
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
  }
  data.train.normalization = data.test.normalization = normal;
}

}  // namespace

void prepare(Dataset& data, const Settings& settings) {
  if (settings.number("validation") > 0) hold_out(data, settings);
  if (is_on(settings, "normalize")) normalize(data, settings);
  if (!is_on(settings, "augment")) return;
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

}  // namespace starling
