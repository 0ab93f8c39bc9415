#include "models/backend/common/test_sample.h"

#include <algorithm>
#include <boost/sort/spreadsort/integer_sort.hpp>

#include "models/backend/common/pass_size.h"
#include "sim/base/random.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

std::int64_t count_of(const std::vector<ExampleIds>& by_label) {
  std::int64_t count = 0;
  for (const ExampleIds& examples : by_label) count += std::ssize(examples);
  return count;
}

/// Each example has one lot, so a larger sample of a label holds a smaller one.
void keep_by_lot(ExampleIds& examples, std::int64_t count) {
  if (count >= std::ssize(examples)) return;
  const RandomKey key = random_key(0, "test sample");
  std::ranges::nth_element(examples, examples.begin() + count, {},
                           [key](ExampleId example) { return subkey(key, example); });
  examples.resize(count);
}

}  // namespace

TestSample::TestSample(const Problem& problem)
    : problem_(&problem), pooled_(drawn_from(problem.data->test.by_label)) {}

std::vector<ExampleIds> TestSample::drawn_from(std::vector<ExampleIds> by_label) const {
  const std::int64_t all = count_of(by_label);
  if (all == 0) return by_label;
  const std::int64_t wanted = problem_->test_examples ? *problem_->test_examples : all;
  // Rounding the running total keeps the sum exact, and each label within one of its share.
  const auto share_of = [&](std::int64_t count) { return ((count * wanted) + (all / 2)) / all; };
  std::int64_t before = 0;
  for (ExampleIds& examples : by_label) {
    const std::int64_t after = before + std::ssize(examples);
    keep_by_lot(examples, problem_->test_examples_per_label.value_or(
                              static_cast<int>(share_of(after) - share_of(before))));
    before = after;
  }
  return by_label;
}

ExampleIds TestSample::examples(const Labels& labels, int user) const {
  std::vector<ExampleIds> own;
  if (user >= 0) {
    const Split& test = problem_->data->test;
    own.resize(pooled_.size());
    for (const ExampleId example : test.by_user.at(user))
      own[test.labels[example]].push_back(example);
    own = drawn_from(std::move(own));
  }
  ExampleIds examples;
  for (const Label label : labels)
    std::ranges::copy((user >= 0 ? own : pooled_)[label], std::back_inserter(examples));
  boost::sort::spreadsort::integer_sort(examples.begin(), examples.end());
  return examples;
}

std::int64_t TestSample::most_examples(const Labels& labels, int user) const {
  if (user >= 0)
    return std::min(count_of(pooled_), std::ssize(problem_->data->test.by_user.at(user)));
  std::int64_t count = 0;
  for (const Label label : labels) count += std::ssize(pooled_[label]);
  return count;
}

std::string fault_of_scoring(const Problem& problem) {
  const Dataset& data = *problem.data;
  std::vector<const Layout*> layouts;
  for (int size = 1; size <= problem.architecture.last_size(); ++size)
    layouts.push_back(&problem.architecture.at(size));
  const Layout& layout = **std::ranges::min_element(
      layouts, {}, [](const Layout* each) { return most_examples_scored(*each); });
  Labels all;
  for (Label label = 0; label < data.classes; ++label) all.push_back(label);
  const std::int64_t most = most_examples_scored(layout);
  if (TestSample(problem).most_examples(all, -1) > most) {
    return text("{}; set 'evaluate: {{examples: {}}}'", why_too_many_to_score(layout),
                std::max<std::int64_t>(most, 1));
  }
  if (count_of(data.validation) > most)
    return why_too_many_to_score(layout) + "; lower data.validation";
  return "";
}

}  // namespace starling
