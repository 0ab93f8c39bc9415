#include <algorithm>
#include "models/data/file_roles.h"
#include "models/data/image_examples.h"
#include "models/data/parquet_table.h"
#include "models/data/readers.h"
#include "models/data/table_examples.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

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
  const std::vector<SplitFile> files =
      files_by_split(bundle, parquet_files(bundle), LoneTrain::kIsASplit, data, into);
  for (const RawExamples* split : {&data.train, &data.test, &data.validation}) {
    std::vector<std::string> names;
    for (const SplitFile& file : files) {
      if (file.split == split) names.push_back(file.name);
    }
    require_one_whole_series(bundle, names);
  }
  for (const auto& [name, split, user] : files) {
    const std::string place = bundle.place_of(name);
    ParquetTable table(bundle.read(name), place);
    read_table(table, place, user, settings, data, *split);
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
