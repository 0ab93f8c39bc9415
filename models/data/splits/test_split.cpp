#include "models/data/splits/set_aside.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include "models/data/splits/hold_out.h"
#include "sim/base/log.h"
#include "sim/base/random.h"

namespace starling {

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
