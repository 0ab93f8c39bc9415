#include "experiments/output/study_tables.h"

#include <algorithm>
#include <fstream>

#include "experiments/output/comparison.h"
#include "experiments/output/csv.h"
#include "experiments/output/run_tables.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

using NamedCells = std::vector<std::pair<std::string, Cell>>;

/// A swept `devices` or `contacts` must not hide the counts of the same name.
std::string column_for(const std::string& key) {
  return key == "devices" || key == "contacts" ? key + "_setting" : key;
}

NamedCells swept_cells(const std::vector<std::string>& keys,
                       const std::vector<std::string>& values) {
  NamedCells cells;
  for (std::size_t i = 0; i < keys.size(); ++i) cells.emplace_back(column_for(keys[i]), values[i]);
  return cells;
}

/// Leaves out columns that are already there, as a swept `seed` is.
void append(NamedCells& cells, const NamedCells& more) {
  for (const auto& cell : more) {
    if (std::ranges::count(cells, cell.first, &NamedCells::value_type::first) == 0) {
      cells.push_back(cell);
    }
  }
}

NamedCells leading_cells(const std::vector<std::string>& keys, const FinishedRun& run) {
  NamedCells cells{{"run", run.id}};
  append(cells, swept_cells(keys, run.swept_values));
  return cells;
}

Row names(const NamedCells& cells) {
  Row row;
  for (const auto& [name, cell] : cells) row.emplace_back(name);
  return row;
}

Row values(const NamedCells& cells) {
  Row row;
  for (const auto& [name, cell] : cells) row.push_back(cell);
  return row;
}

void write_table(const std::string& path, const std::vector<NamedCells>& rows) {
  CsvFile file(path, names(rows.front()));
  for (const NamedCells& row : rows) file.write(values(row));
  file.commit();
}

NamedCells summary_row(const std::vector<std::string>& keys, const FinishedRun& run) {
  const RunResult& result = run.result;
  const Traffic& traffic = result.totals.traffic;
  const Row scores = score_cells(result.scores);
  NamedCells cells = leading_cells(keys, run);
  append(cells, {{"strategy", run.strategy},
                 {"seed", run.seed},
                 {"status", name_of(result.status)},
                 {"devices", run.devices},
                 {"time_s", seconds_text(result.totals.time)},
                 {"rounds", result.totals.rounds},
                 {"contacts", result.totals.contacts},
                 {"contacts_used", result.totals.contacts_used},
                 {"steps", result.totals.steps},
                 {"flops", text("{:.0f}", result.totals.flops)},
                 {"messages", traffic.messages},
                 {"bytes_sent", traffic.bytes_sent},
                 {"bytes_delivered", traffic.bytes_delivered},
                 {"bytes_wasted", traffic.bytes_wasted},
                 {"payload_bytes", traffic.payload_bytes},
                 {"accuracy", scores[0]},
                 {"best_accuracy", result.best_accuracy},
                 {"loss", scores[1]},
                 {"f1", scores[2]},
                 {"error", result.error}});
  return cells;
}

NamedCells comparison_row(std::vector<std::string> keys, const Comparison& setting) {
  std::erase(keys, "seed");
  NamedCells cells = swept_cells(keys, setting.values);
  append(cells,
         {{"strategy", setting.strategy}, {"runs", setting.runs}, {"runs_ok", setting.runs_ok}});
  const auto add = [&](const std::string& name, const Estimate& estimate) {
    const auto bound = [&](double sign) {
      return estimate.mean && estimate.margin ? Cell(*estimate.mean + (sign * *estimate.margin))
                                              : Cell();
    };
    append(
        cells,
        {{name + "_mean", estimate.mean}, {name + "_low", bound(-1)}, {name + "_high", bound(1)}});
  };
  add("accuracy", setting.accuracy);
  add("bytes_sent", setting.bytes_sent);
  return cells;
}

void join_tables(OutputFolder& folder, const std::string& name,
                 const std::vector<std::string>& keys, const std::vector<FinishedRun>& runs) {
  std::optional<CsvFile> joined_file;
  for (const FinishedRun& run : runs) {
    std::ifstream own(folder.path() / run_folder(run.id) / name, std::ios::binary);
    std::string line;
    const auto next_line = [&] { return std::getline(own, line, '\r') && own.ignore(); };
    if (!next_line()) continue;  // This run was not asked for the table.
    const NamedCells leading = leading_cells(keys, run);
    if (!joined_file) {
      Row header = names(leading);
      for (const std::string& column : split(line, ',')) header.emplace_back(column);
      joined_file.emplace(folder.claim(name), header);
    }
    const std::string prefix = csv_cells(values(leading)) + ',';
    while (next_line()) joined_file->write_line(prefix + line);
  }
  if (joined_file) joined_file->commit();
}

}  // namespace

void write_study_tables(OutputFolder& folder, const std::vector<std::string>& swept_keys,
                        const std::vector<FinishedRun>& runs) {
  if (runs.empty()) return;
  for (const char* table : {"accuracy", "communication", "devices", "choices", "transfers"}) {
    join_tables(folder, text("{}.csv", table), swept_keys, runs);
  }
  std::vector<NamedCells> rows;
  for (const Comparison& setting : compare(swept_keys, runs)) {
    rows.push_back(comparison_row(swept_keys, setting));
  }
  write_table(folder.claim("comparison.csv"), rows);
  rows.clear();
  for (const FinishedRun& run : runs) rows.push_back(summary_row(swept_keys, run));
  write_table(folder.claim("summary.csv"), rows);
}

}  // namespace starling
