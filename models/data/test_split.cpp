#include "models/data/test_split.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include "sim/random.h"

namespace starling {
namespace {

RawExamples select_examples(const RawExamples& all, const ExampleIds& chosen) {
  RawExamples some{.shape = all.shape, .rows_read = all.rows_read, .files = all.files};
  const std::int64_t targets_each = std::ssize(all.targets) / all.size();
  const std::int64_t width = all.shape.numbers();
  for (const ExampleId example : chosen) {
    const auto copy = [&](const auto& from, auto& to, std::int64_t count) {
      if (!from.empty())
        to.insert(to.end(), from.begin() + (example * count),
                  from.begin() + ((example + 1) * count));
    };
    copy(all.pixels, some.pixels, width);
    copy(all.numbers, some.numbers, width);
    copy(all.labels, some.labels, 1);
    copy(all.users, some.users, 1);
    copy(all.rows, some.rows, 1);
    copy(all.targets, some.targets, targets_each);
  }
  return some;
}

}  // namespace

void split_off_test(RawData& raw, double share) {
  if (raw.train.rows.empty()) {
    raw.train.rows_read = std::ssize(raw.train.labels);
    raw.train.rows.resize(raw.train.rows_read);
    std::iota(raw.train.rows.begin(), raw.train.rows.end(), 0);
  }
  const bool by_user = !raw.train.users.empty();
  std::map<int, ExampleIds> strata;
  for (ExampleId example = 0; example < std::ssize(raw.train.labels); ++example) {
    const int label = raw.overlap ? 0 : raw.train.labels[example];
    strata[by_user ? raw.train.users[example] : label].push_back(example);
  }
  ExampleIds train;
  ExampleIds test;
  for (auto& [stratum, examples] : strata) {
    if (!raw.overlap) Random(random_key(0, "test split", stratum)).shuffle(examples);
    const std::int64_t tested = std::min<std::int64_t>(
        std::llround(share * static_cast<double>(examples.size())), std::ssize(examples) - 1);
    const std::int64_t gap = tested > 0 ? raw.overlap.value_or(0) : 0;
    train.insert(train.end(), examples.begin(),
                 examples.begin() + std::max<std::int64_t>(std::ssize(examples) - tested - gap, 0));
    test.insert(test.end(), examples.end() - tested, examples.end());
  }
  std::ranges::sort(train);
  std::ranges::sort(test);
  raw.test = select_examples(raw.train, test);
  raw.train = select_examples(raw.train, train);
}

std::vector<ExampleIds> draw_validation(std::vector<ExampleIds> by_label, double share) {
  std::int64_t labels_drawn = 0;
  for (ExampleIds& examples : by_label) {
    Random(random_key(0, "validation", ++labels_drawn)).shuffle(examples);
    examples.resize(std::llround(share * static_cast<double>(examples.size())));
    std::ranges::sort(examples);
  }
  return by_label;
}

}  // namespace starling
