#include <gtest/gtest.h>

#include "sim/text/strings.h"
#include "tests/support/experiment.h"
#include "tests/support/random_world.h"

namespace starling {
namespace {

using RandomWorld = testing::TestWithParam<int>;

TEST_P(RandomWorld, EveryByteIsAccountedForInEveryTable) {
  for (int seed = GetParam(); seed < GetParam() + 25; ++seed) {
    const std::string config = random_world(seed, /*for_dry_run=*/true);
    SCOPED_TRACE(config);
    const Results results = Experiment(config).dry_run();
    ASSERT_EQ(results.table("summary").cell("error"), "");
    const Table transfers = results.table("transfers");
    const double sent = results.total("bytes_sent");
    const double delivered = results.total("bytes_delivered");
    EXPECT_EQ(sent, delivered + results.total("bytes_wasted"));
    EXPECT_EQ(transfers.size(), results.total("messages"));
    EXPECT_EQ(transfers.sum("bytes"), sent);
    EXPECT_EQ(transfers.where("outcome", "delivered").sum("length"), delivered);
    EXPECT_EQ(results.table("communication").number("bytes_sent"), sent);
    EXPECT_LE(results.total("payload_bytes"), delivered);
    EXPECT_LE(results.total("contacts_used"), results.total("contacts"));

    const Table accuracy = results.table("accuracy");
    const Table last = results.table("devices")
                           .where("time_s", accuracy.cell("time_s"))
                           .where("round", accuracy.cell("round"));
    EXPECT_EQ(last.sum("bytes_sent"), sent);
    EXPECT_EQ(last.sum("steps"), results.total("steps"));

    // No link of these worlds is faster than 100 kbit/s.
    const auto starts = transfers.numbers("start_s");
    const auto ends = transfers.numbers("end_s");
    const auto bytes = transfers.numbers("bytes");
    for (std::size_t i = 0; i < transfers.size(); ++i) {
      ASSERT_GE(ends[i] - starts[i], (bytes[i] * 8 / 1e5) - 1e-8);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomWorld, testing::Range(0, 200, 25));

}  // namespace
}  // namespace starling
