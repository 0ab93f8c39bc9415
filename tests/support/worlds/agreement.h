#pragma once

#include "tests/support/experiment.h"
#include "tests/support/stand_in_device.h"

namespace starling {

/// Four devices on a tiny model in float64, which suits every strategy.
extern const std::string kFourDevices;

/// The same runs ended well, with the same traffic, and with losses and saved models this near.
void expect_near(const Results& results, const Results& reference, const Architecture& architecture,
                 double tolerance = 1e-9);

/// Compares the serial CPU path with batches on the CPU and on gpu_under_test(), and with a run
/// that is split over two stand-ins. Gives the GPU's results, with their profile.
Results expect_agreement(const Assignments& assignments, double tolerance = 1e-9,
                         const std::string& config = kFourDevices);

/// What kFourDevices costs on a stand-in of this capacity.
StandIn cost_of(const Assignments& assignments, std::int64_t capacity = StandIn().capacity,
                Results* results = nullptr);

/// What lets a strategy run on kFourDevices.
Assignments settings_for(const std::string& strategy);

}  // namespace starling
