#include "tests/support/worlds/world_checks.h"

#include <gtest/gtest.h>
#include <future>
#include <iostream>
#include <thread>

namespace starling {

void check_world(const RandomWorld& world, const std::function<void()>& check) {
  const std::string config = world.yaml();
  SCOPED_TRACE("in this world:\n" + config);
  std::promise<void> done;
  const std::jthread watchdog([&, is_done = done.get_future()] {
    if (is_done.wait_for(std::chrono::minutes(2)) == std::future_status::ready) return;
    std::cerr << "This world does not end:\n" << config;
    std::_Exit(1);
  });
  EXPECT_NO_THROW(check());
  done.set_value();
}

bool reads_values(const Plan& plan) {
  for (DeviceId id = 0; id < plan.world.devices->count(); ++id) {
    if (plan.world.devices->reads_values(id)) return true;
  }
  return false;
}

void expect_two_sides_of_each_contact(const Plan& plan, const Results& results) {
  if (plan.world.pace != Pace::kContacts || !plan.world.federation.servers.empty()) return;
  const Table sides = results.table("contacts");
  EXPECT_EQ(sides.size() - sides.where("outcome", "alone").size(), 2 * results.total("contacts"));
  EXPECT_EQ(sides.size() - sides.where("opened_s", "").size(), 2 * results.total("contacts_used"));
}

void expect_every_byte_accounted_for(const Results& results) {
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

  const Table sides = results.table("contacts");
  EXPECT_EQ(sides.sum("bytes_sent"), sent);
  EXPECT_EQ(sides.sum("steps"), results.total("steps"));
  for (const std::string& device : last.cells("device")) {
    for (const char* column : {"bytes_sent", "steps"}) {
      EXPECT_EQ(sides.where("device", device).sum(column),
                last.where("device", device).sum(column));
    }
  }

  const auto starts = transfers.numbers("start_s");
  const auto ends = transfers.numbers("end_s");
  const auto bytes = transfers.numbers("bytes");
  for (std::size_t i = 0; i < transfers.size(); ++i) {
    ASSERT_GE(ends[i] - starts[i], (bytes[i] * 8 / 1e5) - 1e-8);
  }
}

}  // namespace starling
