#include "experiments/results/stored_study.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <set>
#include "experiments/results/likeness.h"
#include "experiments/results/manifest.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

std::set<std::string> with_shards(const std::string& folder) {
  std::set<std::string> places{folder};
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder, missing)) {
    if (entry.path().filename().string().starts_with("shard-")) places.insert(entry.path());
  }
  return places;
}

std::optional<StoredRun> find_run(const StudyIndex::Run& listed,
                                  const std::vector<std::string>& folders) {
  std::optional<StoredRun> run;
  for (const std::string& folder : folders) {
    const std::string place = folder + "/" + run_folder(listed.id);
    std::optional<StoredManifest> manifest = read_manifest(place);
    if (!manifest || (run && !manifest->is_final())) continue;
    run = StoredRun{listed.id, listed.swept_values, place, {}, std::move(*manifest)};
    if (run->manifest.is_final()) break;
  }
  return run;
}

/// Adds the runs of `index` that `merged` lacks. `origins` gives each run the number of the study
/// that first listed it.
void merge_index(const StudyIndex& index, const std::string& place, StudyIndex& merged,
                 std::map<std::string, std::size_t>& origins) {
  const std::size_t earlier = merged.runs.size();
  for (const StudyIndex::Run& run : index.runs) {
    if (!origins.emplace(run.id, earlier).second) continue;
    const auto end = merged.runs.begin() + static_cast<std::ptrdiff_t>(earlier);
    const auto twin = std::ranges::find(merged.runs.begin(), end, run.swept_values,
                                        &StudyIndex::Run::swept_values);
    if (twin != end)
      throw InputError(
          {place}, text("its run {} has the swept values of {}, but another config or other inputs",
                        run.id, twin->id));
    merged.runs.push_back(run);
  }
}

}  // namespace

std::string StoredRun::cell(std::string_view column) const {
  const auto found = std::ranges::find(
      summary, column, [](const auto& named) { return std::string_view(named.first); });
  return found == summary.end() ? "" : found->second;
}

std::optional<double> StoredRun::number(std::string_view column) const {
  const std::string digits = cell(column);
  const char* end = std::to_address(digits.end());
  double value = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

std::string StoredStudy::main_metric() const {
  std::set<std::string> tried;
  for (const StoredRun& candidate : runs) {
    const std::string metric = candidate.main_metric();
    const auto lacks_it = [&](const StoredRun& run) {
      return run.number(run.main_metric()) && !run.number(metric);
    };
    if (tried.insert(metric).second && std::ranges::none_of(runs, lacks_it)) return metric;
  }
  return runs.empty() ? "accuracy" : runs.front().main_metric();
}

std::vector<std::string> StoredStudy::setting_of(
    const std::vector<std::string>& swept_values) const {
  std::vector<std::string> values;
  for (std::size_t i = 0; i < swept_values.size(); ++i) {
    if (index.swept_keys[i] != "seed") values.push_back(swept_values[i]);
  }
  return values;
}

bool StoredStudy::has_common_rounds() const {
  std::set<std::string> kinds;
  for (const StoredRun& run : runs) kinds.insert(run.manifest.kind_of_round);
  kinds.erase("");
  return kinds.size() < 2;
}

StoredStudy StoredStudy::gather(StudyIndex index, const std::vector<std::string>& folders) {
  StoredStudy study{std::move(index)};
  for (const StudyIndex::Run& listed : study.index.runs) {
    std::optional<StoredRun> run = find_run(listed, folders);
    if (!run) continue;
    require_whole(run->folder, run->manifest, ResultFiles::kTables);
    CsvRows summary = run->table("summary");
    if (!summary.next())
      throw InputError(
          {run->folder},
          "its summary.csv is missing or empty; remove the folder, and --resume makes it again");
    for (const std::string& column : summary.header())
      run->summary.emplace_back(column, summary.cell(column));
    study.runs.push_back(std::move(*run));
  }
  // The index's target is for the main score of its first run.
  if (!study.runs.empty() && study.runs.front().main_metric() != study.main_metric())
    study.index.target_accuracy.reset();
  return study;
}

StoredStudy StoredStudy::merge(const std::vector<std::string>& folders) {
  std::vector<std::string> places;
  StudyIndex merged;
  std::map<std::string, std::size_t> origins;
  for (const std::string& folder : folders) {
    const std::size_t before = places.size();
    for (const std::string& place : with_shards(folder)) {
      const std::optional<StudyIndex> index = StudyIndex::read(place);
      if (!index) continue;
      if (places.empty())
        merged = {index->name, index->swept_keys, index->target_accuracy, {}, index->revision};
      if (index->revision != merged.revision)
        throw InputError({place},
                         text("its results are of revision {} and those of {} are of revision {}, "
                              "so their numbers do not mean the same (see CHANGELOG.md); make the "
                              "older ones again with --resume, which keeps them too",
                              index->revision, places.front(), merged.revision));
      if (index->swept_keys != merged.swept_keys)
        throw InputError({place},
                         text("it sweeps [{}], but {} sweeps [{}]", joined(index->swept_keys),
                              places.front(), joined(merged.swept_keys)));
      merge_index(*index, place, merged, origins);
      places.push_back(place);
    }
    if (places.size() == before)
      throw InputError({folder}, "it has no study.json, so it does not hold Starling's results");
  }
  StoredStudy study = gather(merged, places);
  if (std::ranges::any_of(origins, [](const auto& run) { return run.second > 0; }))
    study.unswept_differences = check_merged_runs(study, origins);
  return study;
}

}  // namespace starling
