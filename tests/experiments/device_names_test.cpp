#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "experiments/report/charts/svg.h"
#include "sim/base/log.h"
#include "sim/base/random.h"
#include "sim/io/timestamp.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"
#include "tests/support/files/contact_lists.h"

// A device is who its name says, in every file, and ordinary layouts read.

namespace starling::device_names_test {
namespace {

using Words = std::vector<std::string>;
using Counts = std::map<std::string, std::int64_t>;

class NamedDevices : public testing::Test {
 protected:
  std::string file(const std::string& name, const std::string& content) const {
    return experiment_.folder.write(name, content);
  }
  /// Each meets the next.
  std::string trace(const Words& names) const {
    std::string rows = "a,b,start,end\n";
    for (std::size_t i = 1; i < names.size(); ++i)
      rows += text("{},{},{},{}\n", names[i - 1], names[i], 10 * (i - 1), (10 * i) - 5);
    return text("contacts={{kind: trace, path: {}}}", file("met.csv", rows));
  }
  /// The nth has 2n examples.
  std::string users(const Words& names, const std::string& keys = "") const {
    std::string rows = "user,f,label\n";
    for (std::size_t user = 0; user < names.size(); ++user) {
      for (std::size_t i = 0; i < 2 * (user + 1); ++i)
        rows += text("{},{}.{},{}\n", names[user], i % 3, user, i % 2);
    }
    return text(
        "data={{format: csv, path: {}, test_path: {}, device: user, partition: {{kind: "
        "natural, {}}}}}",
        file("rows.csv", rows),
        file("held.csv", text("user,f,label\n{0},7,0\n{0},8,1\n", names[0])), keys);
  }
  std::string speeds(const std::string& rows, const std::string& keys = "") const {
    return text("devices.step_time={{file: {}, unit: s, {}}}", file("speeds.csv", rows), keys);
  }
  std::string online(const std::string& rows, const std::string& keys = "") const {
    return text("availability={{kind: trace, path: {}, {}}}",
                file("online.csv", "device,start,end\n" + rows), keys);
  }

  Table profiles_of(const Assignments& assignments) const {
    return Table(experiment_.dry_run(assignments).file("profiles.csv"));
  }
  Counts by_name(const std::string& column, const Assignments& assignments) const {
    const Table profiles = profiles_of(assignments);
    Counts values;
    for (std::size_t row = 0; row < profiles.size(); ++row)
      values[profiles.cells("name")[row]] = std::llround(profiles.numbers(column)[row]);
    return values;
  }
  std::vector<double> step_times(const Assignments& assignments) const {
    return profiles_of(assignments).numbers("step_time_s");
  }
  testing::AssertionResult is_refused(const Assignments& assignments, const Words& parts) {
    return refuses([&] { experiment_.plan(assignments); }, parts);
  }

  CapturedLog log_;
  Experiment experiment_{
      "data: {name: synthetic, examples: 60, test_examples: 10}\nmodel: logistic\n"
      "strategy: gossip\ncontacts: {kind: random-pairs, every: 5s, duration: 10s}\n"};
};

TEST_F(NamedDevices, ATableGoesByRowsOnlyIfNoColumnCouldNameThem) {
  const std::string people = users({"ann", "bo", "cy"});
  const std::string capitals = "site,step_time\nCy,3\nAnn,1\nBo,2\n";
  EXPECT_TRUE(is_refused({people, speeds(capitals)}, {"'ann'", "'Ann'"}));
  EXPECT_EQ(step_times({people, speeds(capitals, "match: order")}), (std::vector<double>{3, 1, 2}));

  const std::string numbered = users({"1", "2", "3"});
  EXPECT_TRUE(is_refused({numbered, speeds("site,step_time\n3,3\n1,1\n4,2\n")}, {"device 2"}));
  const std::vector<double> own{1, 2, 3};
  EXPECT_EQ(step_times({numbered, speeds("handset,step_time\nsite3,3\nsite1,1\nsite2,2\n")}), own);
  const std::string counted = "id,site,step_time\n1,3,3\n2,1,1\n3,2,2\n";
  EXPECT_TRUE(is_refused({numbered, speeds(counted)}, {"'id' or 'site'", "name_column"}));
  EXPECT_EQ(step_times({numbered, speeds(counted, "name_column: site")}), own);
}

TEST_F(NamedDevices, AColumnThatChangesWhatRowsMeanIsNotPassedOver) {
  const std::string people = users({"ann", "bo"});
  const auto periods = [&](const std::string& rows) {
    return text("availability={{kind: trace, path: {}}}", file("periods.csv", rows));
  };
  EXPECT_TRUE(
      is_refused({people, periods("id,owner,start,end\n0,bo,0,9\n1,ann,0,1\n")}, {"'owner'"}));
  EXPECT_TRUE(is_refused({people, periods("device,start,end,online\nann,0,9,1\nbo,0,9,0\n")},
                         {"periods.csv:3", "state is '0'"}));
  EXPECT_TRUE(is_refused(
      {people, periods("date,device,start,end\n2024-03-20,ann,5,9\n2024-03-21,bo,0,9\n")},
      {"several days"}));
}

TEST_F(NamedDevices, EachPersonInATraceHoldsTheirOwnData) {
  const Assignments files{trace({"1", "2", "3"}), users({"1", "2", "3", "4"})};
  EXPECT_EQ(by_name("examples", files), (Counts{{"1", 2}, {"2", 4}, {"3", 6}, {"4", 8}}));
  const Table profiles = profiles_of(files);
  EXPECT_EQ(profiles.cells("name"), profiles.cells("user"));
  EXPECT_EQ(
      by_name("examples", {trace({"7", "10"}), users({"010", "3", "007"}), "devices.count=2"}),
      (Counts{{"7", 6}, {"10", 2}}));
  EXPECT_EQ(by_name("examples", {trace({"2", "10"}), users({"site2", "site10"})}),
            (Counts{{"2", 2}, {"10", 4}}));
}

TEST_F(NamedDevices, NamesWithoutAMatchAreRefusedUntilTheConfigSaysWhatIsMeant) {
  const std::string met = trace({"1", "2", "3"});
  const Words from_zero{"0", "1", "2"};
  EXPECT_TRUE(is_refused({met, users(from_zero), "devices.count=3"},
                         {"no user for device 3 of", "met.csv", "no device is called 0"}));
  EXPECT_EQ(by_name("examples", {met, users(from_zero, "match: order")}),
            (Counts{{"1", 2}, {"2", 4}, {"3", 6}}));
  EXPECT_EQ(by_name("examples", {met, users(from_zero, "match: name")}),
            (Counts{{"0", 2}, {"1", 4}, {"2", 6}, {"3", 0}}));
  EXPECT_TRUE(is_refused({trace({"ann", "bo"}), users({"cy", "di"})}, {"'ann' or 'bo'", "'cy'"}));
}

TEST_F(NamedDevices, AFileThatOnlyCountsItsDevicesGoesByPosition) {
  EXPECT_EQ(by_name("examples", {trace({"0", "1"}), users({"bo", "ann"})}),
            (Counts{{"0", 4}, {"1", 2}}));
  EXPECT_EQ(by_name("step_time_s", {trace({"0", "1"}), users({"bo", "ann"}),
                                    speeds("who,step_time\nabe,9\nbo,2\nann,1\n")}),
            (Counts{{"0", 1}, {"1", 2}}));
  EXPECT_EQ(by_name("step_time_s", {trace({"bo", "ann"}), speeds("device,step_time\n1,2\n0,1\n")}),
            (Counts{{"ann", 1}, {"bo", 2}}));
  const std::string matrix = file("graph", "0,1,1\n1,0,1\n1,1,0\n");
  EXPECT_EQ(by_name("examples", {text("contacts={{kind: edge-list, path: {}}}", matrix),
                                 "stop.rounds=1", users({"1", "2", "3"})}),
            (Counts{{"1", 2}, {"2", 4}, {"3", 6}}));
}

TEST_F(NamedDevices, ATableOfDevicesIsReadByItsNames) {
  const std::vector<double> rising{1, 2, 3};
  for (const char* rows :
       {"client_id,step_time\n2,3\n0,1\n1,2\n", "worker,step_time\n3,3\n1,1\n2,2\n",
        "step_time;Device ID\n3;30\n1;10\n2;20\n", ",step_time\n2,3\n0,1\n1,2\n",
        "cores,step_time\n8,1\n2,2\n4,3\n", "step_time\n1\n2\n3\n4\n"})
    EXPECT_EQ(step_times({"devices.count=3", speeds(rows)}), rising) << rows;
  const std::string met = trace({"1", "2", "3"});
  EXPECT_EQ(step_times({met, speeds("device,step_time\n0,9\n1,1\n2,2\n3,3\n4,9\n")}), rising);
  const std::string from_zero = "device,step_time\n1,2\n0,1\n2,3\n";
  EXPECT_TRUE(is_refused({met, speeds(from_zero)}, {"no row for device 3", "match: order"}));
  EXPECT_EQ(step_times({met, speeds(from_zero, "match: order")}), rising);
  EXPECT_TRUE(is_refused({met, speeds("id,step_time\n1,1\n01,2\n")}, {"speeds.csv:3", "second"}));
  EXPECT_TRUE(is_refused({"devices.count=2", speeds("id,step_time\n0,1\n2,2\n3,3\n")},
                         {"no row for device 1"}));
}

TEST_F(NamedDevices, AvailabilityGoesByTheNamesOfTheDataToo) {
  const Assignments world{users({"3", "4", "5"}), online("5,0,4\n4,0,10\n", "match: name")};
  EXPECT_EQ(experiment_.dry_run(world).table("activity").numbers("offline_s"),
            (std::vector<double>{10, 0, 6}));
  EXPECT_TRUE(is_refused({trace({"1", "2", "3"}), online("0,0,9\n1,0,9\n2,0,9\n")},
                         {"no row for device 3", "no device is called 0"}));
}

TEST_F(NamedDevices, APartitionsFileTakesNamesOrIds) {
  const auto dealt = [&](const std::string& rows) {
    return text("data.partition={{kind: file, path: {}}}",
                file("dealt", "device,example\n" + rows));
  };
  const std::string met = trace({"1", "2", "3"});
  const Counts expected{{"1", 1}, {"2", 0}, {"3", 2}};
  EXPECT_EQ(by_name("examples", {met, dealt("1,0\n3,1\n3,2\n")}), expected);
  EXPECT_EQ(by_name("examples", {met, dealt("0,0\n2,1\n2,2\n")}), expected);
  EXPECT_TRUE(is_refused({met, dealt("1,0\n2,1\n")}, {"'match: name'"}));
  EXPECT_TRUE(is_refused({met, dealt("1,0\n4,1\n")}, {"dealt:3", "no device is called '4'"}));
}

TEST_F(NamedDevices, GroupsChooseTheirDevicesByName) {
  const std::string met = trace({"car0", "rsu0", "car1", "van", "rsu1"});
  const Counts expected{{"car0", 1}, {"car1", 1}, {"rsu0", 0}, {"rsu1", 0}, {"van", 1}};
  for (const char* groups : {"[{names: 'rsu*', step_time: 1s}, {}]",
                             "[{names: [rsu1, rsu0], step_time: 1s}, {count: 3}]",
                             "[{names: 'rsu?', count: 2}, {names: '*'}]"})
    EXPECT_EQ(by_name("group", {met, text("devices={}", groups)}), expected) << groups;
  EXPECT_EQ(step_times({met, "devices=[{step_time: {cycle: [1s, 2s, 3s]}}, {names: 'rsu*'}]"}),
            (std::vector<double>{1, 2, 0, 0, 3}));
  EXPECT_TRUE(is_refused({met, "devices=[{count: 2, step_time: 1s}, {count: 3}]"},
                         {"devices.0.names", "'car0' and 'car1'"}));
  EXPECT_NO_THROW(experiment_.plan({met, "devices=[{count: 2}, {count: 3}]"}));
  EXPECT_TRUE(is_refused({met, "devices=[{names: 'bus*'}, {}]"}, {"'bus*'", "fits no device"}));
  EXPECT_TRUE(is_refused({met, "devices=[{names: 'rsu*'}, {names: 'car*'}]"}, {"'van'"}));
  EXPECT_TRUE(is_refused({met, "devices=[{names: 'rsu*', count: 3}, {}]"}, {"only 2"}));
  EXPECT_EQ(by_name("group", {users({"north", "east", "south"}), "devices=[{names: '*th'}, {}]"}),
            (Counts{{"east", 1}, {"north", 0}, {"south", 0}}));
}

TEST_F(NamedDevices, NoOrderOfRowsOrChoiceOfNamesMixesAnyoneUp) {
  for (int seed = 0; seed < 30; ++seed) {
    Random random(random_key(seed, "names"));
    Words names;
    for (const std::int64_t number : random.sample(9, 6))
      names.push_back(text("{}{}", seed % 3 == 0 ? "p" : "", number));
    Counts examples;
    Counts seconds;
    Words rows;
    for (std::int64_t i = 0; i < 6; ++i) {
      examples[names[i]] = 2 * (i + 1);
      seconds[names[i]] = i + 1;
      rows.push_back(text("{},{}", names[i], i + 1));
    }
    const std::string data = users(names);
    random.shuffle(rows);
    random.shuffle(names);
    names.resize(2 + random.below(5));
    const Assignments files{data, trace(names), speeds("device,step_time\n" + joined(rows, "\n"))};
    EXPECT_EQ(by_name("examples", files), examples) << seed;
    EXPECT_EQ(by_name("step_time_s", files), seconds) << seed;
  }
}

class Layouts : public testing::Test {
 protected:
  std::string contacts(const std::string& keys, const std::string& content) const {
    return text("{{path: {}, {}}}", folder_.write("file", content), keys);
  }
  Encounters met_in(const std::string& content, const std::string& keys = "") const {
    return encounters(contacts("kind: trace, format: positions, " + keys, content));
  }
  void put(const std::string& name, const std::string& content) const {
    std::filesystem::create_directories(std::filesystem::path(folder_.path(name)).parent_path());
    folder_.write(name, content);
  }
  std::string whole(const std::string& name, const std::string& keys = "") const {
    return text("{{kind: trace, format: positions, path: {}, {}}}", folder_.path(name), keys);
  }
  /// Two devices stand side by side from the one time to the other.
  static std::string standing(const std::string& header, const std::string& from,
                              const std::string& to) {
    return text("{0}\n1,{1},48.1,11.5\n1,{2},48.1,11.5\n2,{1},48.1,11.5\n2,{2},48.1,11.5\n", header,
                from, to);
  }

  const Encounters minute_{meeting(0, 1, 0, 60)};
  CapturedLog log_;
  Scratch folder_;
};

TEST_F(Layouts, AWeightedMatrixKeepsItsFirstDevice) {
  const std::string weights = "0,10000,100,50\n10000,0,80,40\n100,80,0,500\n50,40,500,0\n";
  for (const char* keys : {"kind: edge-list", "kind: edge-list, format: adjacency-matrix"}) {
    const auto plan = contact_plan(contacts(keys, weights));
    EXPECT_EQ(plan->devices(), 4);
    EXPECT_EQ(plan->open({.devices = 4}).links(0).size(), 6);
  }
  const std::string hops = "0,1,2,3\n1,0,1,2\n2,1,0,1\n3,2,1,0\n";
  EXPECT_TRUE(refuses([&] { contact_plan(contacts("kind: edge-list", hops)); }, {"first cell"}));
  EXPECT_EQ(contact_plan(contacts("kind: edge-list", hops.substr(1)))->devices(), 3);
  EXPECT_EQ(contact_plan(contacts("kind: edge-list", "a,b,c,d\n" + hops))->devices(), 4);
}

TEST_F(Layouts, SumosTableHasRowsForEmptySteps) {
  EXPECT_EQ(
      met_in("timestep_time;vehicle_id;vehicle_x;vehicle_y\n0.00;;;\n1.00;a;1000.00;500.00\n"
             "1.00;b;1000.00;520.00\n2.00;a;1001.00;500.00\n2.00;b;1001.00;520.00\n3.00;;;\n"),
      Encounters{meeting(0, 1, 1, 2)});
}

TEST_F(Layouts, AHeadingCountsByItsLastWord) {
  for (const char* header :
       {"user_id,tracked_at,latitude,longitude",
        "animalId,recordedAt,decimalLatitude,decimalLongitude", "Tag ID,Fix time,pos_lat,pos_lon"})
    EXPECT_EQ(met_in(standing(header, "2024-03-20T10:00:00Z", "2024-03-20T10:01:00Z")), minute_);
  EXPECT_TRUE(refuses([&] { met_in("user,sent_at,seen_at,x,y\n"); }, {"'seen_at' means the same"}));
}

TEST_F(Layouts, HemispheresFeetAndDaysCount) {
  const auto logged = [](const char* side) {
    std::string rows = "device,time,latitude,N/S,longitude,E/W\n";
    for (const int time : {0, 60})
      rows += text("a,{0},51.5,N,0.01,E\nb,{0},51.5,N,0.01,{1}\n", time, side);
    return rows;
  };
  EXPECT_EQ(met_in(logged("E")), minute_);
  EXPECT_TRUE(met_in(logged("W")).empty());
  EXPECT_EQ(met_in("device,time,x (ft),y (ft)\na,0,0,0\na,60,0,0\nb,0,160,0\nb,60,160,0\n",
                   "coordinates: metres"),
            minute_);
  EXPECT_TRUE(refuses([&] { met_in("device,day,time,x,y\na,1,0,0,0\nb,2,0,1,0\n"); },
                      {"not a date and a time of day"}));
}

TEST_F(Layouts, TheOrderOfDayAndMonthIsShownByTheFileOrGiven) {
  const auto table = [](const char* from, const char* to) {
    return standing("id,time,lat,lon", from, to);
  };
  EXPECT_EQ(met_in(table("20/03/2024 10:00", "20/03/2024 10:01")), minute_);
  EXPECT_EQ(met_in(table("12-03-2024 23:59", "13-03-2024 00:00")), minute_);
  EXPECT_EQ(met_in(table("3/12/2024 11:59 PM", "3/13/2024 12:00 AM")), minute_);
  const std::string either = table("01/02/2024 23:59", "02/02/2024 00:00");
  EXPECT_TRUE(refuses([&] { met_in(either); }, {"file:2", "date_order: day-first"}));
  EXPECT_EQ(met_in(either, "date_order: day-first"), minute_);
  EXPECT_TRUE(refuses([&] { met_in(table("20/03/2024 10:00", "03/20/2024 10:01")); }, {"file:3"}));
  EXPECT_TRUE(refuses([&] { met_in(table("0", "60"), "date_order: day-first"); }, {"no effect"}));
  EXPECT_EQ(parse_timestamp("01/02/2024", DateOrder::kMonthFirst)->since_1970,
            parse_timestamp("2024-01-02")->since_1970);
}

TEST_F(Layouts, PositionsAtASpreadsheetsDatesNeedTheirUnit) {
  const std::string days = standing("id,time,lat,lon", "45000.5", "45000.503125");
  EXPECT_TRUE(refuses([&] { met_in(days); }, {"'time_unit: d'"}));
  const Encounters met = met_in(days, "time_unit: d");
  ASSERT_EQ(met.size(), 1);
  EXPECT_NEAR(to_seconds(met[0].end), 270, 1e-6);
}

TEST_F(Layouts, AFolderHasAFileOrASubfolderForEachDevice) {
  const std::string walk =
      "A walk\nDatum\nHeights\nSpare\n0,2,255,Walk,0,0,2,100\n0\n"
      "48.1,11.5,0,100,45371.40,2024-03-20,10:00:00\n48.1,11.5,0,100,45371.41,2024-03-20,10:01:"
      "00\n";
  const std::string columns = "latitude, longitude, skip, skip, skip, date, time";
  for (const char* name : {"Data/007/Trajectory/1.plt", "Data/012/Trajectory/1.plt"})
    put(name, walk);
  put("Data/012/labels.txt", "Start\tEnd\tMode\n");
  const std::string keys = text("columns: [{}]", columns);
  EXPECT_TRUE(refuses([&] { encounters(whole("Data", keys)); }, {"labels.txt", "contacts.files"}));
  EXPECT_EQ(encounters(whole("", keys + ", files: '*.plt'")), minute_);
  EXPECT_EQ(contact_plan(whole("Data", keys + ", files: '*.plt'"))->ids(2),
            (std::map<std::string, DeviceId>{{"7", 0}, {"12", 1}}));

  std::string together;
  for (const char* name : {"a.plt", "b.plt"}) {
    for (const std::string& line : split(trimmed(walk), '\n'))
      together += text("{} {}\n", name, line);
  }
  EXPECT_EQ(met_in(together, text("columns: [device, {}]", columns)), minute_);
}

TEST_F(Layouts, FilesThatCoverTheSameTimeAreNotOneDevices) {
  const auto track = [&](const std::string& name, int start) {
    put(name, text("time,x,y\n{},900,0\n{},900,0\n", start, start + 60));
  };
  const auto devices_in = [&](const std::string& folder, const std::string& keys = "") {
    Words names;
    for (const auto& [name, id] : contact_plan(whole(folder, keys))->ids(4)) names.push_back(name);
    return names;
  };
  for (const char* who : {"ann", "bo"}) {
    for (const int day : {0, 1}) {
      track(text("by-day/{}/{}.csv", day, who), 100 * day);
      track(text("by-person/{}/{}.csv", who, day), 100 * day);
      track(text("sensors/{}/{}.csv", who, day), day);
    }
  }
  EXPECT_EQ(devices_in("by-day"), (Words{"ann", "bo"}));
  EXPECT_EQ(encounters(whole("by-day")), encounters(whole("by-person")));
  EXPECT_EQ(devices_in("by-day", "layout: [device]"), (Words{"0", "1"}));
  EXPECT_TRUE(refuses([&] { devices_in("sensors"); }, {"same time", "contacts.layout"}));
  EXPECT_EQ(devices_in("sensors", "layout: [device]"), (Words{"ann", "bo"}));
  EXPECT_EQ(devices_in("sensors", "layout: [device, device]"),
            (Words{"ann/0", "ann/1", "bo/0", "bo/1"}));
  EXPECT_TRUE(
      refuses([&] { devices_in("sensors", "layout: [any, any, device]"); }, {"more levels"}));
}

TEST_F(Layouts, ADateWithoutPunctuationIsADate) {
  EXPECT_EQ(met_in(standing("id,time,lat,lon", "20240320115930", "20240320120030")), minute_);
  EXPECT_EQ(met_in(standing("id,time,lat,lon", "202403202359", "202403210000")), minute_);
  EXPECT_TRUE(refuses([&] { met_in(standing("id,time,lat,lon", "10:00:00", "10:01:00")); },
                      {"without its date"}));
}

TEST_F(Layouts, TheFilesOfAFolderShareTheirDatesAndKeepTheirLines) {
  put("walks/ann.csv", "id,time,x,y\n1,12/03/2024 10:00,900,0\n2,12/03/2024 10:01,900,0\n");
  const std::string rows =
      "time,x,y\n12/03/2024 10:00,910,0\n12/03/2024 10:01,910,0\n13/03/2024 10:00,910,0\n";
  put("walks/bo.csv.gz", gzipped(rows));
  put("walks/cy.csv", "");
  EXPECT_EQ(encounters(whole("walks")), minute_);
  const CapturedLog::Lines lines = log_.take();
  ASSERT_EQ(lines.size(), 1);
  EXPECT_TRUE(says(lines.front().second, {"bo.csv.gz:4", "max_gap"}));
  const auto plan = contact_plan(whole("walks"));
  EXPECT_EQ(plan->ids(2), (std::map<std::string, DeviceId>{{"ann", 0}, {"bo", 1}}));
  put("walks/bo.csv.gz", gzipped(rows + "13/03/2024 10:01,910,0\n"));
  EXPECT_NE(contact_plan(whole("walks"))->inputs(), plan->inputs());
  put("walks/cy.csv", "trip_id,time,x,y\n5,12/03/2024 10:00,900,0\n");
  EXPECT_TRUE(refuses([&] { encounters(whole("walks")); }, {"cy.csv:1", "'trip_id'"}));
}

TEST_F(Layouts, TextHasTheEncodingOfItsMarkOrOfItsKeyOrIsUtf8) {
  const auto names_in = [&](const std::string& content, const std::string& keys = "") {
    return contact_plan(contacts("kind: trace, " + keys, content))->ids(2);
  };
  const std::map<std::string, DeviceId> expected{{"Zo\u00eb", 0}, {"bo", 1}};
  const std::string latin = "a,b,start,end\r\nbo,Zo\xEB,0,1\r\n";
  std::string wide;
  for (const char letter : latin) wide += {letter, '\0'};
  EXPECT_EQ(names_in(latin, "encoding: windows-1252"), expected);
  EXPECT_EQ(names_in(wide, "encoding: utf-16le"), expected);
  EXPECT_EQ(names_in("\xFF\xFE" + wide, "encoding: windows-1252"), expected);
  EXPECT_TRUE(refuses([&] { names_in(latin); }, {"file:2", "not UTF-8", "contacts.encoding"}));
  EXPECT_TRUE(refuses([&] { names_in(wide); }, {"file:1", "contacts.encoding", "utf-16le"}));
  EXPECT_TRUE(refuses([&] { names_in("\xFF\xFE" + wide + "x"); }, {"file:3", "UTF-16LE"}));
  EXPECT_TRUE(refuses([&] { names_in(latin, "encoding: runes"); }, {"'runes'"}));
  std::string many = "a,b,start,end\n";
  for (int row = 0; row < 30'000; ++row) many += "bo,Zo\u00eb,0,1\n";
  EXPECT_EQ(names_in(many), expected);
  EXPECT_TRUE(refuses([&] { names_in(many + "bo,Zo\xC3"); }, {"file:30002"}));
}

TEST(Figures, HoldOnlyWhatXmlAllows) {
  EXPECT_EQ(escaped("a\uffff<\u00e9\x01\xE9z"), "a\ufffd&#60;\u00e9 \ufffdz");
}

}  // namespace
}  // namespace starling::device_names_test
