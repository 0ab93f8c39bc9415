#pragma once

#include "experiments/run/job.h"
#include "sim/dataflow/distributed/forecast.h"

namespace starling {

/// How long the job would take on various numbers of cores and ranks.
std::vector<Forecast> predict(const Job& job, const OpHistory& history, double bits_per_second);

}  // namespace starling
