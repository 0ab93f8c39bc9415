#include "models/data/description.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include "sim/io/strings.h"

namespace starling {
namespace {

using DataJson = nlohmann::ordered_json;

DataJson names_or_nulls(const std::vector<std::string>& names) {
  DataJson list = DataJson::array();
  for (const std::string& name : names) list.push_back(name.empty() ? DataJson() : DataJson(name));
  return list;
}

/// A file with none of the rows is left out.
DataJson rows_by_file(const std::vector<SourceFile>& files, std::int64_t rows_in_files,
                      const std::vector<std::int64_t>& rows) {
  DataJson list = DataJson::array();
  auto next = rows.begin();
  for (std::size_t i = 0; i < files.size(); ++i) {
    const std::int64_t end = i + 1 < files.size() ? files[i + 1].first_row : rows_in_files;
    std::vector<std::int64_t> own;
    for (; next != rows.end() && *next < end; ++next) own.push_back(*next - files[i].first_row);
    if (!rows.empty() && own.empty()) continue;
    const bool is_whole = rows.empty() || std::ssize(own) == end - files[i].first_row;
    list.push_back({{"path", files[i].path}, {"rows", is_whole ? DataJson("all") : DataJson(own)}});
  }
  return list;
}

DataJson validation_rows(const Dataset& data, const DataDescription& description) {
  std::vector<std::int64_t> rows;
  for (const ExampleIds& examples : data.validation) {
    for (const ExampleId example : examples) rows.push_back(data.row_of(example));
  }
  std::ranges::sort(rows);
  return rows_by_file(description.train_files, data.rows(), rows);
}

DataJson column_json(const ColumnDescription& column, bool has_codes) {
  DataJson json{{"name", column.name}, {"number", column.number}};
  if (column.list_length > 0) json["length"] = column.list_length;
  if (!column.fill.empty())
    json["fill"] = column.list_length > 0 ? DataJson(column.fill) : DataJson(column.fill.front());
  if (!column.categories.empty()) {
    json["encoding"] = has_codes ? "codes" : "one-hot";
    json["categories"] = names_or_nulls(column.categories);
  }
  return json;
}

DataJson normalization_json(const Dataset& data) {
  const Normalization& normal = data.train.normalization;
  if (normal.mean.empty()) return {};
  const bool by_channel = data.shape.positions() > 1 && !data.is_table;
  std::vector<double> mean = normal.mean;
  for (std::size_t at = 0; at < normal.origin.size(); ++at) mean[at] += normal.origin[at];
  return {{"axis", by_channel ? 0 : -1}, {"mean", mean}, {"std", normal.deviation}};
}

/// A line for each key, since an indented list would take a line for each number.
std::string with_a_key_a_line(const DataJson& json) {
  std::vector<std::string> lines;
  for (const auto& [key, value] : json.items()) {
    lines.push_back(
        text("  \"{}\": {}", key, value.dump(-1, ' ', false, DataJson::error_handler_t::replace)));
  }
  return "{\n" + joined(lines, ",\n") + "\n}\n";
}

}  // namespace

std::string data_json(const Dataset& data, const DataDescription& description) {
  const Shape& shape = data.shape;
  DataJson json{
      {"format_version", 1},
      {"task", name_of(data.task)},
      {"shape", shape.positions() == 1 ? std::vector{shape.channels}
                                       : std::vector{shape.channels, shape.height, shape.width}},
      {"outputs", data.outputs()},
      {"divide_by", data.train.pixels.empty() ? 1 : 255},
      {"normalize", normalization_json(data)}};
  if (description.is_resized) json["resize"] = "bilinear";
  if (!description.labels.empty()) json["labels"] = names_or_nulls(description.labels);
  if (!description.targets.empty()) json["targets"] = description.targets;
  if (!description.features.empty()) json["features"] = description.features;
  for (const NamedInput& input : data.columns)
    json["inputs"].push_back({{"name", input.name}, {"shape", input.shape}});
  if (!description.missing.empty()) json["missing"] = description.missing;
  if (!description.device_column.empty()) json["device"] = description.device_column;
  for (const ColumnDescription& column : description.columns)
    json["columns"].push_back(column_json(column, description.has_category_codes));
  if (!description.tokens.empty()) json["tokens"] = description.tokens;
  if (!description.characters.empty()) json["vocabulary"] = names_or_nulls(description.characters);
  json["examples"] = {{"train", data.train.usable().size()}, {"test", data.test.size()}};
  for (const auto& [name, examples] : data.sets) json["examples"][name] = examples.size();
  const SourceRows& test = description.test;
  if (!test.files.empty()) json["test"] = rows_by_file(test.files, test.rows_in_files, test.rows);
  if (!data.validation.empty() && !description.train_files.empty())
    json["validation"] = validation_rows(data, description);
  return with_a_key_a_line(json);
}

}  // namespace starling
