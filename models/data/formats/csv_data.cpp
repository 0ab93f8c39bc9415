#include "models/data/formats/folders/file_roles.h"
#include "models/data/formats/readers.h"
#include "models/data/tables/data_table.h"
#include "sim/io/decoding.h"

namespace starling {

void read_csv_tables(Bundle& bundle, const Settings& settings, RawData& data, RawExamples& into) {
  if (!bundle.matching({"[content_types]"}).empty())
    throw InputError({bundle.source()}, "this is a workbook; save it as CSV");
  for (const auto& [name, split, user] :
       files_by_split(bundle, bundle.names(), LoneTrain::kIsAName, settings, data, into)) {
    const std::string place = bundle.place_of(name);
    std::string bytes = bundle.read(name);
    if (bytes.starts_with("PAR1") && bytes.ends_with("PAR1"))
      throw InputError({place}, "this is a Parquet file; set data.format to parquet");
    const std::string content = decode_text(std::move(bytes), place, settings);
    DataTable table(content, place, first_label_column(settings));
    read_table(table, place, user, settings, data, *split);
  }
}

void add_csv_data(DatasetRegistry& registry) {
  registry.add(
      {"csv",
       "A table with a row an example, or a stream of rows to cut into windows. Columns are given "
       "by name, or by number from 1. In a folder, each file or folder is a user's unless there is "
       "a device "
       "column, and files named test or validation are those splits.",
       "", own_file_parameters() + table_parameters() + Schema{encoding_parameter()}},
      [](const Settings& settings) { return read_own_files(settings, read_csv_tables); });
}

}  // namespace starling
