#include <algorithm>
#include <filesystem>
#include <map>
#include "models/data/formats/folders/file_roles.h"
#include "models/data/formats/images/image_examples.h"
#include "models/data/formats/parquet_table.h"
#include "models/data/formats/readers.h"
#include "models/data/tables/data_table.h"
#include "sim/io/strings.h"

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
  if (std::ranges::any_of(files, [](const std::string& name) {
        return name.find("_delta_log/") != std::string::npos;
      })) {
    throw InputError({bundle.source()},
                     "this is a Delta table, whose files also hold rows that were deleted or "
                     "replaced; read it with its own library, and save that as Parquet");
  }
  std::erase_if(files, [](const std::string& name) {
    return lower_case(name.substr(name.rfind('/') + 1)).find(".parq") == std::string::npos &&
           !name.ends_with(".pq");
  });
  if (files.empty()) {
    throw InputError({bundle.source()},
                     "it has no .parquet file. If Hugging Face's save_to_disk wrote it, use "
                     "load_from_disk, and then to_parquet for each split");
  }
  return files;
}

/// Hugging Face's to_parquet embeds no image that it has as a file. It writes the path, which may
/// be relative to where it ran, or to the table.
std::string read_named_image(Bundle& bundle, const std::string& table, const std::string& path,
                             const Location& cell) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  for (const fs::path& file : {fs::path(table).parent_path() / path, fs::path(path)}) {
    if (fs::is_regular_file(file, ignored)) return bundle.read_outside(file);
  }
  throw InputError(cell, text("its image is not embedded, and there is no file {}. Where the files "
                              "are, embed them before to_parquet, with data.with_format(\"arrow\")"
                              ".map(datasets.table.embed_table_storage, batched=True)",
                              quote(path)));
}

}  // namespace

void read_parquet_tables(Bundle& bundle, const Settings& settings, RawData& data,
                         RawExamples& into) {
  const std::vector<SplitFile> files =
      files_by_split(bundle, parquet_files(bundle), LoneTrain::kIsASplit, settings, data, into);
  std::map<std::pair<RawExamples*, std::string>, std::vector<std::string>> series;
  for (const SplitFile& file : files) {
    const std::vector<FolderKey> keys = keys_in_path(file.name);
    const std::string owner =
        keys.empty() ? file.user.value_or("") : file.name.substr(0, file.name.rfind('/'));
    series[{file.split, owner}].push_back(file.name);
  }
  for (const auto& [owner, names] : series) require_one_whole_series(bundle, names);
  for (const SplitFile& file : files) {
    const std::string place = bundle.place_of(file.name);
    ParquetTable table(bundle.read(file.name), place,
                       [&](const std::string& path, const Location& cell) {
                         return read_named_image(bundle, place, path, cell);
                       });
    if (table.has_rows()) read_table(table, place, file.user, settings, data, *file.split);
  }
  bundle.merge_hashes();
}

void add_parquet_data(DatasetRegistry& registry) {
  registry.add(
      {"parquet",
       "Tables as for csv, which may also have a column of images, or of lists. A folder may have "
       "train and test shards, as Hugging Face saves them, or else a file or a folder for each "
       "user, also as site=a.",
       "", own_file_parameters() + table_parameters() + image_parameters()},
      [](const Settings& settings) { return read_own_files(settings, read_parquet_tables); });
}

}  // namespace starling
