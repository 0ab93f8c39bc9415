#include <cmath>

#include "models/data/dataset.h"
#include "sim/base/random.h"

namespace starling {
namespace {

constexpr double kMostNumbers = 1e9;

Shape read_shape(const Settings& settings) {
  const Node& features = settings.node("features");
  const Parameter length{.type = Type::kInteger, .range = {.min = 1, .max = 1e5}};
  const auto read = [&](const Node& node) {
    return static_cast<int>(read_number(length, node, settings.path("features")));
  };
  if (!features.is_list()) return {.channels = read(features)};
  if (features.items.size() != 3) {
    settings.fail("features", "must be a number, or [channels, height, width]");
  }
  return {read(features.items[0]), read(features.items[1]), read(features.items[2])};
}

Split draw_split(const std::vector<std::vector<double>>& centres, int examples, double noise,
                 Random random) {
  const auto numbers = std::make_shared<std::vector<float>>();
  numbers->reserve(examples * centres.front().size());
  Split split{.storage = numbers};
  for (int example = 0; example < examples; ++example) {
    const Label label = example % static_cast<int>(centres.size());
    split.labels.push_back(label);
    for (const double centre : centres[label]) {
      numbers->push_back(static_cast<float>(centre + (noise * random.normal())));
    }
  }
  split.numbers = *numbers;
  split.index_labels(static_cast<int>(centres.size()));
  return split;
}

Dataset make_synthetic(const Settings& settings) {
  Dataset data{.shape = read_shape(settings), .classes = settings.count("classes")};
  data.is_table = data.shape.positions() == 1;
  const auto features = static_cast<double>(data.shape.numbers());
  if (features * (settings.number("examples") + settings.number("test_examples")) > kMostNumbers) {
    settings.fail("examples", "times the features is past the limit of a billion numbers");
  }
  for (const char* count : {"examples", "test_examples"}) {
    if (settings.count(count) < data.classes) settings.fail(count, "must be at least data.classes");
  }
  const std::uint64_t seed = settings.integer("seed");
  Random random(random_key(seed, "synthetic centres"));
  // Scaled so that two centres are about 4 apart, whatever the number of features.
  const double spread = 4 / std::sqrt(2 * features);
  std::vector<std::vector<double>> centres(data.classes, std::vector<double>(data.shape.numbers()));
  for (std::vector<double>& centre : centres) {
    for (double& coordinate : centre) coordinate = spread * random.normal();
  }
  const double noise = settings.number("noise");
  data.train = draw_split(centres, settings.count("examples"), noise,
                          Random(random_key(seed, "synthetic train")));
  data.test = draw_split(centres, settings.count("test_examples"), noise,
                         Random(random_key(seed, "synthetic test")));
  return data;
}

}  // namespace

void add_synthetic(DatasetRegistry& registry) {
  using enum Type;
  registry.add(
      {.name = "synthetic",
       .summary = "One Gaussian cloud for each class, with centres about 4 apart. It needs no "
                  "download, and depends on its own seed, not the run's.",
       .parameters =
           {{"classes", kInteger, "10", "Labels, all equally common.", {.min = 2, .max = 10'000}},
            {"features", kStructure, "32", "A number, or [channels, height, width]."},
            {"examples", kInteger, "10000", "Training examples.", kCount},
            {"test_examples", kInteger, "2000", "Test examples.", kCount},
            {"noise", kNumber, "1", "Each cloud's standard deviation.", {.max = 1e6}},
            {"seed", kInteger, "0", "Picks the centres and the examples."}}},
      make_synthetic);
}

}  // namespace starling
