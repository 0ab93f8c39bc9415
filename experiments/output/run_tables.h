#pragma once

#include <optional>
#include <string>

#include "experiments/config/plan.h"
#include "experiments/output/csv.h"
#include "experiments/output/output_folder.h"
#include "experiments/run/records.h"

namespace starling {

/// Streams one run's rows into CSVs in its own folder, so that memory does not grow with them.
class RunTables final : public Recorder {
 public:
  /// `run_folder` is relative to `folder`.
  RunTables(const Plan& plan, OutputFolder& folder, const std::string& run_folder);

  void record(const Transfer& transfer) override;
  void record(const Evaluation& evaluation) override;
  void record(DeviceId device, const Tally& tally) override;
  void record(DeviceId device, int size, const std::vector<double>& weights) override;
  void keep_transfers(std::int64_t count) override;

  void commit();

 private:
  const Plan* plan_;
  OutputFolder* folder_;
  std::string run_folder_;
  CsvFile accuracy_;
  CsvFile communication_;
  CsvFile devices_;
  CsvFile choices_;
  std::optional<CsvFile> transfers_;
};

/// The cells for accuracy, loss and f1.
Row score_cells(const std::optional<Scores>& scores);

}  // namespace starling
