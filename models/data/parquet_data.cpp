#include <algorithm>
#include "models/data/file_roles.h"
#include "models/data/image_examples.h"
#include "models/data/parquet_table.h"
#include "models/data/readers.h"
#include "models/data/table_examples.h"
#include "sim/log.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

/// A file that is named as train-00002-of-00005.parquet is.
struct Shard {
  std::string series;  ///< All that stands before its number, with its folders.
  std::int64_t count = 0;
};

std::optional<Shard> shard_named(const std::string& name) {
  constexpr std::size_t kDigits = 5;
  const std::size_t of = name.rfind("-of-");
  if (of == std::string::npos || of < kDigits || !parse_integer(name.substr(of - kDigits, kDigits)))
    return std::nullopt;
  const std::optional<std::int64_t> count = parse_integer(name.substr(of + 4, kDigits));
  if (!count) return std::nullopt;
  return Shard{name.substr(0, of - kDigits), *count};
}

/// A split that lacks a shard, or mixes two subsets of a repository, would read without a fault.
void require_one_whole_series(const Bundle& bundle, const std::vector<std::string>& files) {
  std::optional<Shard> first;
  std::int64_t found = 0;
  for (const std::string& name : files) {
    const std::optional<Shard> shard = shard_named(name);
    if (!shard) continue;
    if (!first) first = shard;
    if (shard->series != first->series || shard->count != first->count) {
      throw InputError({bundle.source()},
                       text("{} is not of the same shards as {}; give the folder of one subset",
                            quote(name), quote(text("{}*-of-{:05}", first->series, first->count))));
    }
    ++found;
  }
  if (first && found != first->count) {
    throw InputError({bundle.source()}, text("it has {} of the {} shards {}", found, first->count,
                                             quote(first->series + "*")));
  }
}

std::vector<std::string> parquet_files(const Bundle& bundle) {
  std::vector<std::string> files = bundle.names();
  if (files == std::vector<std::string>{""}) return files;
  std::erase_if(files, [](const std::string& name) {
    return lower_case(name.substr(name.rfind('/') + 1)).find(".parq") == std::string::npos &&
           !name.ends_with(".pq");
  });
  if (files.empty()) {
    throw InputError({bundle.source()},
                     "it has no .parquet file. Hugging Face's to_parquet writes one; save_to_disk "
                     "does not");
  }
  return files;
}

}  // namespace

void read_parquet_tables(Bundle& bundle, const Settings& settings, RawData& data,
                         RawExamples& into) {
  using Role = NamedSplits::Role;
  const std::vector<std::string> files = parquet_files(bundle);
  const std::size_t folder = bundle.common_folder().size();
  std::vector<Role> roles;
  for (const std::string& name : files) roles.push_back(NamedSplits::role_of(name.substr(folder)));
  const NamedSplits splits(roles, &into == &data.test, settings.has("test_path"));
  std::map<Role, std::vector<std::string>> by_use;
  for (std::size_t i = 0; i < files.size(); ++i)
    by_use[splits.use_of(roles[i])].push_back(files[i]);
  if (const std::vector<std::string>& unused = by_use[Role::kNone]; !unused.empty()) {
    log_warning(text(
        "{}: {} files are of neither the training nor the test split, and are left out, such as {}",
        bundle.source(), unused.size(), quote(unused.front())));
  }
  const std::map<std::string, std::string> users = users_of_files(bundle);
  const bool files_are_users =
      !splits.is_split() && std::ranges::none_of(files, [](const std::string& name) {
        return name.empty() || shard_named(name);
      });
  for (const auto& [use, examples] :
       {std::pair{Role::kTrain, &data.train}, {Role::kTest, &data.test}}) {
    require_one_whole_series(bundle, by_use[use]);
    for (const std::string& name : by_use[use]) {
      const std::string place = bundle.place_of(name);
      if (use == Role::kTrain) warn_if_named_test(users.at(name), place);
      ParquetTable table(bundle.read(name), place);
      read_table(table, place, files_are_users ? std::optional(users.at(name)) : std::nullopt,
                 settings, data, *examples);
    }
  }
  bundle.merge_hashes();
}

void add_parquet_data(DatasetRegistry& registry) {
  registry.add(
      {"parquet",
       "Tables as for csv, which may also have a column of images, or of lists. A folder may have "
       "train and test shards, as Hugging Face saves them, or else a file for each user.",
       "", own_file_parameters() + table_parameters() + image_parameters()},
      [](const Settings& settings) { return read_own_files(settings, read_parquet_tables); });
}

}  // namespace starling
