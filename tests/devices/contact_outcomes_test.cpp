#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"

namespace starling::contact_outcomes_test {
namespace {

using Numbers = std::vector<double>;
using Words = std::vector<std::string>;

// A byte takes a millisecond. Device 0's exchange takes 4.188 s: a greeting of 124 bytes, a request
// of 1,040, the peer's step of 2 s, and a gradient of 1,024.
class Contacts : public testing::Test {
 protected:
  Results play(const std::string& rows, const Assignments& assignments = {}) {
    experiment_.folder.write("trace.csv", "a,b,start,end\n" + rows);
    return experiment_.dry_run(assignments);
  }
  /// Device 0's outcome and reason at each contact.
  Words stories(const std::string& rows, const Assignments& assignments = {}) {
    const Table own = play(rows, assignments).table("contacts").where("device", "0");
    Words told = own.cells("outcome");
    const Words reasons = own.cells("reason");
    for (std::size_t i = 0; i < told.size(); ++i) {
      if (!reasons[i].empty()) told[i] += " " + reasons[i];
    }
    return told;
  }
  /// At the last contact, where devices go by their past ones.
  std::string last_story(const std::string& rows, const std::string& knowledge = "false") {
    return stories(rows, {"contacts.duration_known=" + knowledge}).back();
  }

  Experiment experiment_{R"(
data: {name: synthetic, features: 24, examples: 100, test_examples: 10}
model: logistic
devices:
  - {count: 1, step_time: 1s}
  - {count: 4, step_time: 2s, strategy: passive}
strategy: baseline
contacts: {kind: trace, path: trace.csv}
network: {bandwidth: 8kbps}
output: {contacts: true}
)"};
};

TEST_F(Contacts, EachSideHasItsOwnStepsAndBytes) {
  const Table sides = play("0,1,0,60\n").table("contacts");
  EXPECT_EQ(sides.cells("peer"), (Words{"1", "0"}));
  EXPECT_EQ(sides.cells("outcome"), (Words{"used", "served"}));
  EXPECT_EQ(sides.numbers("steps"), (Numbers{1, 0}));
  EXPECT_EQ(sides.numbers("bytes_sent"), (Numbers{124 + 1040, 124 + 1024}));
  EXPECT_EQ(sides.numbers("end_s"), (Numbers{60, 60}));
}

TEST_F(Contacts, ARowSaysWhyNothingCameOfIt) {
  EXPECT_EQ(stories("0,1,0,4\n"), Words{"declined time"});
  EXPECT_EQ(stories("0,1,0,0.1\n"), Words{"declined no_greeting"});
  EXPECT_EQ(stories("0,1,0,9\n0,2,1,2\n"), (Words{"declined busy", "used"}));
  EXPECT_EQ(stories("0,1,0,60\n", {"stop.time=2s"}), Words{"unfinished stopped"});
  EXPECT_EQ(stories("0,1,0,60\n", {"strategy=passive", "devices.1.strategy=local"}), Words{"idle"});
}

TEST_F(Contacts, AContactThatWaitedSaysWhenItOpened) {
  const Table second = play("0,1,0,9\n0,2,1,20\n").table("contacts").where("device", "2");
  EXPECT_EQ(second.number("start_s"), 1);
  EXPECT_EQ(second.number("opened_s"), 4.188);
}

TEST_F(Contacts, TheDevicesTimeIsBooked) {
  const Table activity = play("0,1,0,60\n0,2,70,71\n", {"output.devices=all"}).table("activity");
  EXPECT_EQ(activity.where("device", "0").number("contacts"), 2);
  EXPECT_EQ(activity.where("device", "0").number("contacts_used"), 1);
  EXPECT_EQ(activity.where("device", "0").number("sending_s"), 1.288);
  EXPECT_EQ(activity.where("device", "1").number("computing_s"), 2);
}

TEST_F(Contacts, ProfilesHaveEachDevicesDraws) {
  const Results results = play("0,1,0,60\n", {"devices.1.uplink={cycle: [1kbps, 2kbps]}"});
  const Table profiles(results.file("/profiles.csv"));
  EXPECT_EQ(profiles.cells("uplink_bps"), (Words{"", "1000", "2000", "1000", "2000"}));
  EXPECT_EQ(profiles.numbers("step_time_s"), (Numbers{1, 2, 2, 2, 2}));
  EXPECT_EQ(profiles.numbers("group"), (Numbers{0, 1, 1, 1, 1}));
  EXPECT_EQ(profiles.sum("examples"), 100);
}

TEST_F(Contacts, ADeviceThatDoesNotKnowTheEndPaysForWhatIsCut) {
  const Results results = play("0,1,0,3.664\n", {"contacts.duration_known=false"});
  const Table sides = results.table("contacts");
  EXPECT_EQ(sides.cells("outcome"), (Words{"cut", "served"}));
  EXPECT_EQ(sides.numbers("bytes_sent"), (Numbers{124 + 1040, 124 + 500}));
  EXPECT_EQ(results.total("bytes_wasted"), 500);
  EXPECT_EQ(results.total("steps"), 0);
  EXPECT_GT(results.total("flops"), 0);
}

TEST_F(Contacts, APairExpectsWhatItHasSeen) {
  EXPECT_EQ(last_story("0,1,0,3\n0,1,10,99\n"), "declined time");
  EXPECT_EQ(last_story("0,1,0,9\n0,1,10,13\n"), "cut ended");
  // The pair's own past comes before what the device has seen of others.
  EXPECT_EQ(last_story("0,2,0,3\n0,1,10,99\n"), "declined time");
  EXPECT_EQ(last_story("0,1,0,9\n0,2,10,13\n0,2,20,23\n0,1,30,99\n"), "used");
}

TEST_F(Contacts, HistoryAndQuantileChooseAmongPastLengths) {
  const std::string rows = "0,1,0,9\n0,1,10,19\n0,1,20,23\n0,1,30,99\n";
  EXPECT_EQ(last_story(rows), "used");
  EXPECT_EQ(last_story(rows, "{quantile: 0.1}"), "declined time");
  EXPECT_EQ(last_story(rows, "{history: 1}"), "declined time");
  EXPECT_EQ(last_story("0,1,0,3\n0,1,10,99\n", "{history: 0}"), "used");
}

TEST_F(Contacts, ALengthThatIsAlreadyOutlastedTellsNothing) {
  EXPECT_EQ(last_story("0,1,0,0.1\n0,1,10,99\n"), "used");
}

TEST_F(Contacts, NoDeviceLearnsFromAContactThatIsStillGoingOn) {
  const Assignments both{"contacts.duration_known=false", "contacts.when_busy=parallel"};
  EXPECT_EQ(stories("0,2,0,3\n0,1,1,99\n", both), (Words{"cut ended", "used"}));
}

TEST_F(Contacts, ANoisyLengthIsTheTrueOneTimesALogNormalFactor) {
  // An exchange starts if the factor is over 4.188 / 3.1, which is e to the power of 0.3008.
  constexpr int kContacts = 4000;
  std::string rows;
  for (int i = 0; i < kContacts; ++i) rows += text("0,1,{},{}.1\n", 10 * i, (10 * i) + 3);
  const Words told = stories(rows, {"contacts.duration_known={error: 0.3}"});
  const double share = 0.5 * std::erfc(std::log(4.188 / 3.1) / 0.3 / std::numbers::sqrt2);
  EXPECT_NEAR(std::ranges::count(told, "cut ended"), share * kContacts,
              4 * std::sqrt(kContacts * share * (1 - share)));
  EXPECT_EQ(std::ranges::count(told, "used"), 0);
  EXPECT_EQ(stories(rows, {"contacts.duration_known={error: 0}"}), stories(rows));
}

TEST_F(Contacts, OtherKnowledgeIsRefused) {
  const auto is_refused = [&](const std::string& knowledge, const std::string& cause) {
    return refuses([&] { last_story("0,1,0,9\n", knowledge); }, {"duration_known", cause});
  };
  EXPECT_TRUE(is_refused("0.3", "must be true, false, or a map"));
  EXPECT_TRUE(is_refused("{error: 0.3, history: 2}", "stands alone"));
  EXPECT_TRUE(is_refused("{eror: 0.3}", "error"));
  EXPECT_TRUE(is_refused("{quantile: 2}", "quantile"));
}

}  // namespace
}  // namespace starling::contact_outcomes_test
