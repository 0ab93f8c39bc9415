#include "experiments/results/manifest.h"

#include <fstream>
#include <utility>
#include "experiments/results/tables/csv.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

namespace fs = std::filesystem;

bool is_result(const std::string& name) {
  return name.ends_with(".csv") || name.ends_with(".safetensors") || name == "data.json";
}

/// Blank lines are not counted, nor a last one that has no end, since it may have been cut.
std::int64_t whole_lines(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::int64_t lines = 0;
  bool has_text = false;
  for (std::istreambuf_iterator<char> letter(file), end; letter != end; ++letter) {
    if (*letter == '\n' || *letter == '\r') {
      lines += std::exchange(has_text, false) ? 1 : 0;
    } else if (*letter != ',') {
      has_text = true;
    }
  }
  return lines;
}

[[noreturn]] void name_damage(const std::string& path, const std::string& damage) {
  throw DamagedResult({path}, damage, "restore it, or have --resume make this run again");
}

void require_extent(const std::string& path, const Extent& written) {
  const auto bytes = static_cast<std::int64_t>(fs::file_size(path));
  if (bytes == written.bytes) return;
  if (!path.ends_with(".csv"))
    name_damage(path, text("it has {} bytes, but was written with {}", bytes, written.bytes));
  if (const std::int64_t lines = whole_lines(path); lines != written.lines)
    name_damage(path, text("it has {} whole lines, but was written with {}", lines, written.lines));
}

/// Cells are found by their column's name, so those of a renamed one would be merged as empty.
void require_own_header(const std::string& path) {
  const CsvRows rows(path);
  for (const std::string& column : rows.header()) {
    if (column.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos)
      name_damage(path, text("its header has been changed at {}", quote(column)));
  }
}

/// For a manifest that lists no files. The ledger, if it was copied along, knows the optional ones.
Extents files_implied_by(const std::string& folder, const StoredManifest& manifest) {
  Extents files;
  for (const char* table : {"summary", "accuracy", "communication", "devices", "choices", "labels"})
    files[text("{}.csv", table)];
  for (const char* table : {"transfers", "partition"}) {
    if (manifest.has(table)) files[text("{}.csv", table)];
  }
  std::ifstream ledger(folder + "/" + OutputFolder::kLedger);
  for (std::string name; std::getline(ledger, name);) {
    const bool is_model = name.starts_with("models/") && manifest.has("models");
    if (is_model || name == "groups.csv" || name == "contact_times.csv") files[name];
  }
  return files;
}

void require_line_end(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (file.seekg(-1, std::ios::end).get() != '\n') name_damage(path, "its last line is cut short");
}

/// Without extents, a table that was cut between two rows shows only against the summary.
void require_rows_up_to_the_end(const std::string& folder) {
  CsvRows summary(folder + "/summary.csv");
  if (!summary.next()) name_damage(folder + "/summary.csv", "it has no row");
  if (summary.cell("status") != "ok") return;
  std::int64_t evaluations = 0;
  for (const std::string table : {"accuracy", "communication", "devices", "groups", "transfers"}) {
    const std::string path = text("{}/{}.csv", folder, table);
    if (!fs::exists(path)) continue;
    std::int64_t count = 0;
    bool is_at_the_end = table == "devices";  // It has no rows if no device is evaluated.
    for (CsvRows rows(path); rows.next(); ++count)
      is_at_the_end = rows.cell("time_s") == summary.cell("time_s") &&
                      rows.cell("round") == summary.cell("rounds");
    if (table == "accuracy") evaluations = count;
    if (table == "groups" && count == 0 && summary.cell("accuracy").empty()) continue;
    const bool is_whole = table == "transfers" ? std::to_string(count) == summary.cell("messages")
                                               : is_at_the_end && count % evaluations == 0;
    if (!is_whole) name_damage(path, "its rows stop before the end of the run");
  }
}

}  // namespace

Extents measure_results(const OutputFolder& folder) {
  Extents files;
  for (const std::string& name : folder.claimed()) {
    const std::string path = folder.path() / name;
    if (!is_result(name) || !fs::exists(path)) continue;
    files[name] = {static_cast<std::int64_t>(fs::file_size(path)),
                   name.ends_with(".csv") ? whole_lines(path) : 0};
  }
  return files;
}

void require_whole(const std::string& run_folder, const StoredManifest& manifest,
                   ResultFiles which) {
  const bool has_extents = !manifest.files.empty();
  for (const auto& [name, written] :
       has_extents ? manifest.files : files_implied_by(run_folder, manifest)) {
    if (which == ResultFiles::kTables && (!name.ends_with(".csv") || name == "partition.csv"))
      continue;
    const std::string path = text("{}/{}", run_folder, name);
    if (!fs::is_regular_file(path)) name_damage(path, "it is missing");
    if (has_extents) {
      require_extent(path, written);
    } else if (name.ends_with(".csv")) {
      require_line_end(path);
    }
    if (name.ends_with(".csv")) require_own_header(path);
  }
  if (!has_extents) require_rows_up_to_the_end(run_folder);
}

}  // namespace starling
