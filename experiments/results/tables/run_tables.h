#pragma once

#include "experiments/config/plan/plan.h"
#include "experiments/results/output_folder.h"
#include "experiments/results/tables/csv.h"
#include "experiments/views/run_view.h"

namespace starling {

/// Streams one run's rows into CSVs in its own folder, so that memory does not grow with them.
class RunTables final : public Recorder {
 public:
  RunTables(const Plan& plan, OutputFolder& folder);

  void record(const Transfer& transfer) override;
  void record(const ContactRecord& contact) override;
  void record(const Computation& computation) override;
  void record(const Evaluation& evaluation) override;
  void record(const Metric& metric) override;
  void record(DeviceId device, const Tally& tally) override;
  void record(DeviceId device, int size, const std::vector<double>& weights) override;
  void record(const ContactTimes& times) override;
  void record(const Outcomes& outcomes, const std::vector<Activity>& by_node) override;
  void keep_only(const Totals& totals) override;

  void commit(const RunResult& result);

 private:
  void write_partition();
  Cell score(const std::optional<Scores>& scores, const std::string& column) const;
  /// The task's own columns come last, so that the others have the same places in every task.
  /// After them come those that only some configs ask for.
  Row with_task_columns(Row header, bool with_validation, const NamedCells& last = {}) const;
  NamedCells extra_cells(const std::map<std::string, double>& extras) const;
  NamedCells personal_cells(const PersonalScores* scores) const;
  NamedCells energy_cells(const Totals& totals) const;
  NamedCells tier_cells(const Traffic& traffic) const;
  NamedCells task_cells(const std::optional<Scores>& scores,
                        const std::optional<Scores>* validation) const;
  void write_with_task_cells(CsvFile& file, Row row, const std::optional<Scores>& scores,
                             const std::optional<Scores>* validation = nullptr,
                             const NamedCells& last = {}) const;

  const Plan* plan_;
  OutputFolder* folder_;
  CsvFile accuracy_;
  CsvFile communication_;
  CsvFile devices_;
  CsvFile choices_;
  std::optional<CsvFile> transfers_;
  std::optional<CsvFile> contacts_;
  std::optional<CsvFile> groups_;
  std::optional<CsvFile> metrics_;
  std::vector<std::unique_ptr<RunView>> views_;
};

}  // namespace starling
