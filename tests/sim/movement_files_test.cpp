#include <algorithm>
#include <array>
#include <format>

#include "sim/base/log.h"
#include "sim/contacts/mobility/waypoints.h"
#include "sim/io/files.h"
#include "tests/support/assertions.h"
#include "tests/support/files/contact_lists.h"
#include "tests/support/files/scratch.h"

namespace starling::movement_files_test {
namespace {

std::shared_ptr<const ContactPlan> plan_of(const std::string& options, const std::string& content) {
  const Scratch folder;
  return contact_plan(
      text("{{kind: trace, path: {}, format: {}}}", folder.write("moves", content), options));
}

/// A device's x at each of some seconds, and -1 while it is absent.
std::vector<double> xs_along(const Track& track, const std::vector<double>& seconds) {
  std::vector<double> xs;
  for (const double second : seconds)
    xs.push_back(track(std::llround(second * kSecond)).value_or(Point{-1}).x);
  return xs;
}

Encounters contacts_in(const std::string& options, const std::string& content,
                       ContactContext context = {}) {
  const Scratch folder;
  return encounters(
      text("{{kind: trace, path: {}, format: {}}}", folder.write("moves", content), options),
      context);
}

/// Passes if the file gives these contacts, and one warning that holds all of `parts`.
testing::AssertionResult warns(const std::string& options, const std::string& content,
                               const Encounters& expected, const std::vector<std::string>& parts) {
  CapturedLog log;
  EXPECT_EQ(contacts_in(options, content), expected);
  const CapturedLog::Lines lines = log.take();
  if (lines.size() != 1) return testing::AssertionFailure() << lines.size() << " messages";
  return says(lines.front().second, parts);
}

/// Two cars drive towards each other at 10 m/s each, in lanes that are 30 m apart, and are level
/// at 50 s. They are within 50 m while they are within 40 m along the road, which is 2 s each way.
Point passing_car(int car, int second) {
  return {1000 + ((car == 0 ? 10.0 : -10.0) * (second - 50)), 30.0 * car};
}

/// The lengths of a degree on WGS 84 at 60 degrees north are as tables of geodesy give them.
Point in_degrees(Point metres) {
  return {25 + ((metres.x - 1000) / 55'800.0), 60 + (metres.y / 111'412.3)};
}

/// Writes a position with `row`, in which {0} is the car, {1} the second, {2} x and {3} y.
std::string passing_row(std::string_view row, int car, int second, bool as_degrees) {
  const Point point = as_degrees ? in_degrees(passing_car(car, second)) : passing_car(car, second);
  return std::vformat(row, std::make_format_args(car, second, point.x, point.y));
}

std::string passing_table(std::string header, std::string_view row, bool as_degrees) {
  for (int second = 0; second <= 56; second += 7) {
    for (const int car : {0, 1}) header += passing_row(row, car, second, as_degrees);
  }
  return header;
}

std::string passing_xml(bool as_degrees) {
  std::string xml = "<fcd-export>\n";
  for (int second = 0; second <= 56; second += 7) {
    xml += text("<timestep time='{}.00'>\n", second);
    for (const int car : {0, 1})
      xml += passing_row("<vehicle id='{0}' x='{2}' y='{3}'/>\n", car, second, as_degrees);
    xml += "</timestep>\n";
  }
  return xml + "</fcd-export>\n";
}

struct MovementFile {
  std::string options;
  std::string content;
};

constexpr const char* kGeoComment = "<!-- <fcd-output.geo value=\"true\"/> -->\n";

std::vector<MovementFile> passing_in_metres() {
  return {
      {"bonnmotion", "0 500 0 100 1500 0\n0 1500 30 100 500 30\n"},
      {"ns2",
       "$node_(0) set X_ 500\n$node_(0) set Y_ 0\n$node_(1) set X_ 1500\n$node_(1) set Y_ 30\n"
       "$ns_ at 0 \"$node_(0) setdest 1500 0 10\"\n$ns_ at 0 \"$node_(1) setdest 500 30 10\"\n"},
      {"sumo", passing_xml(false)},
      {"sumo", gzipped(passing_xml(false))},
      {"positions", passing_table("device,time,x,y\n", "{0},{1},{2},{3}\n", false)},
      {"positions", passing_table("Y (km);Speed;Time (ms);X (m);Node ID\n",
                                  "{3}e-3;10;{1}000;{2};{0}\n", false)},
      {"positions, columns: [time, skip, y, x, device], time_unit: ms",
       passing_table("", "{1}000 car {3} {2} {0}\n", false)}};
}

std::vector<MovementFile> passing_in_degrees() {
  return {
      {"sumo", kGeoComment + passing_xml(true)},
      {"sumo, coordinates: degrees", passing_xml(true)},
      {"positions", passing_table("user,timestamp,lat,lon\n", "{0},{1},{3},{2}\n", true)},
      {"positions, coordinates: degrees", passing_table("id,t,x,y\n", "{0},{1},{2},{3}\n", true)},
      // These are laid out as T-Drive, the taxis of Rome, Cabspotting and GeoLife are.
      {"positions, columns: [device, time, longitude, latitude]",
       passing_table("", "{0},2008-02-03 09:15:{1:02},{2},{3}\r\n", true)},
      {"positions, columns: [device, time, latitude-longitude]",
       passing_table("", "{0};2014-02-03 09:15:{1:02}.25+01;POINT({3} {2})\n", true)},
      {"positions, columns: [device, latitude, longitude, skip, time]",
       passing_table("", "new_{0}.txt {3} {2} 1 12130000{1:02}\n", true)},
      {"positions, columns: [device, latitude, longitude, skip, skip, skip, date, time]",
       passing_table("", "00{0},{3},{2},0,492,39744.1,2008-10-23,02:53:{1:02}\n", true)}};
}

TEST(PassingCars, MeetForTheWorkedTimeInMetres) {
  CapturedLog log;
  for (const auto& [options, content] : passing_in_metres())
    EXPECT_EQ(contacts_in(options, content), Encounters{meeting(0, 1, 48, 52)}) << options;
  EXPECT_EQ(log.take(), CapturedLog::Lines());
}

TEST(PassingCars, MeetForTheWorkedTimeInDegrees) {
  CapturedLog log;
  for (const auto& [options, content] : passing_in_degrees()) {
    const Encounters found = contacts_in(options, content);
    ASSERT_EQ(found.size(), 1) << options;
    // The cars close in by 2 mm in this time.
    EXPECT_NEAR(to_seconds(found[0].start), 48, 1e-4) << options;
    EXPECT_NEAR(to_seconds(found[0].end), 52, 1e-4) << options;
  }
  EXPECT_EQ(log.take(), CapturedLog::Lines());
}

TEST(PassingCars, HaveTracksAndARangeInEveryFormat) {
  for (const auto& files : {passing_in_metres(), passing_in_degrees()}) {
    for (const auto& [options, content] : files) {
      EXPECT_EQ(plan_of(options, content)->range(), 50);
      const auto plan = plan_of(options + ", range: 70m", content);
      EXPECT_EQ(plan->range(), 70);
      const ContactSchedule schedule = plan->open({.devices = 2});
      const Point one = schedule.track_of(0)(48 * kSecond).value();
      const Point other = schedule.track_of(1)(48 * kSecond).value();
      EXPECT_NEAR(other.x - one.x, 40, 0.01) << options;
      EXPECT_NEAR(other.y - one.y, 30, 0.01) << options;
    }
  }
}

/// Device 0 stands at x = 100 from 0 s to 600 s. The rows that follow start on line 4.
std::string beside_a_post(const std::string& rows) {
  return "device,time,x,y\n0,0,100,0\n0,600,100,0\n" + rows;
}

TEST(Positions, ADeviceIsAbsentInAGapAndBeyondItsFixes) {
  const std::string table =
      "device,time,x,y\n0,0,100,0\n0,500,100,0\n0,1000,100,0\n"
      "1,10,110,0\n1,30,130,0\n1,631,130,0\n1,651,110,0\n";
  const Encounters apart{meeting(0, 1, 10, 30), meeting(0, 1, 631, 651)};
  EXPECT_TRUE(warns("positions", table, apart, {"moves:7", "more than 600s", "max_gap"}));
  EXPECT_EQ(contacts_in("positions", table, {.stop = 9999 * kSecond}), apart);
  EXPECT_EQ(contacts_in("positions", table, {.stop = 20 * kSecond}),
            Encounters{meeting(0, 1, 10, 30)});
  EXPECT_EQ(contacts_in("positions, max_gap: 601s", table), Encounters{meeting(0, 1, 10, 651)});

  const auto plan = plan_of("positions, repeat: 2", table);
  EXPECT_EQ(xs_along(plan->open({.devices = 2}).track_of(1),
                     {0, 9, 10, 20, 30, 31, 630, 631, 651, 652, 1020, 9999}),
            (std::vector<double>{-1, -1, 110, 120, 130, -1, -1, 130, 110, -1, 120, -1}));
}

TEST(Positions, TheOrderOfRowsChangesNothing) {
  const std::string header = "taxi,time,x,y\n";
  std::vector<std::string> rows{"b,100,0,0",   "b,200,1000,0", "c,100,500,0",
                                "c,200,500,0", "a,150,900,0",  "a,200,900,0"};
  std::ranges::sort(rows);
  do {
    ASSERT_EQ(contacts_in("positions", header + joined(rows, "\n")),
              (Encounters{meeting(1, 2, 45, 55), meeting(0, 1, 85, 95)}));
  } while (std::ranges::next_permutation(rows).found);
}

TEST(Positions, DatesCountFromTheFirstFixAcrossMidnightAndZones) {
  const std::vector<std::array<std::string, 3>> stamps{
      {"1709251140", "1709251170.5", "1709251260"},
      {"2024-02-29 23:59", "2024/2/29 23:59:30.5", "1 Mar 2024 00:01:00"},
      {"2024-02-29 23:59:00 UTC", "2024-03-01T00:59:30.5+01:00", "2024-02-29T19:01:00-05"}};
  for (const auto& [first, second, last] : stamps) {
    const std::string table =
        text("id,time,x,y\n0,{0},1,1\n0,{2},1,1\n1,{1},9,1\n1,{2},9,1\n", first, second, last);
    EXPECT_EQ(contacts_in("positions", table), Encounters{meeting(0, 1, 30.5, 120)}) << first;
    EXPECT_EQ(plan_of("positions", table)->origin(), 1'709'251'140 * kSecond) << first;
  }
}

TEST(Positions, HeightsCountButAltitudesDoNot) {
  const std::string rows = "0,0,1,1,0\n0,10,1,1,0\n1,0,31,1,0\n1,10,31,1,80\n";
  EXPECT_EQ(contacts_in("positions", "id,t,x,y,z\n" + rows), Encounters{meeting(0, 1, 0, 5)});
  EXPECT_EQ(contacts_in("positions", "id,t,x,y,altitude\n" + rows),
            Encounters{meeting(0, 1, 0, 10)});
}

TEST(Positions, DistancesHoldAcrossTheDateLineAndFarFromTheOthers) {
  // At the equator, 0.001 degrees of longitude are 111.3195 m.
  const std::string table =
      "id,t,lat,lon\n0,0,0,179.9995\n0,9,0,179.9995\n1,0,0,-179.9995\n1,9,0,-179.9995\n"
      "2,0,0,100\n2,9,0,100\n3,0,0,100.001\n3,9,0,100.001\n";
  EXPECT_EQ(contacts_in("positions, range: 111.31m", table).size(), 0);
  EXPECT_EQ(contacts_in("positions, range: 111.33m", table).size(), 2);
}

TEST(Positions, MaxIdDropsDevices) {
  const std::string table = beside_a_post("7,0,90,0\n7,9,90,0\n1,0,80,0\n1,5,80,0\n");
  EXPECT_EQ(contacts_in("positions, max_id: 6", table), Encounters{meeting(0, 1, 0, 5)});
}

TEST(Glitches, AreSkippedWithAWarningAtTheirLine) {
  const Encounters whole{meeting(0, 1, 0, 40)};
  const auto around = [](const std::string& rows) {
    return beside_a_post("1,0,110,0\n1,10,110,0\n" + rows + "1,40,110,0\n");
  };
  EXPECT_TRUE(warns("positions", around("1,20,9000,0\n"), whole, {"moves:6", "cannot reach"}));
  EXPECT_TRUE(warns("positions", around("1,20,9000,0\n1,30,9010,0\n"), whole,
                    {"moves:6", "cannot reach", "2 in all"}));
  EXPECT_TRUE(warns("positions", around("1,10,400,0\n1,10,110,0\n"), whole,
                    {"moves:6", "at the same time", "1 in all"}));
  EXPECT_TRUE(warns("positions", around("1,20,,\n1,30,NaN,0\n"), whole,
                    {"moves:6", "position is missing", "2 in all"}));
  EXPECT_TRUE(warns("positions", around("2,20,100,0\n"), whole, {"'2'", "never present"}));

  const std::string fixes = "id,t,lat,lon\n0,0,60,25\n0,40,60,25\n1,0,60,25\n1,40,60,25\n";
  EXPECT_TRUE(warns("positions", fixes + "1,20,0,0\n", whole, {"moves:6", "at 0, 0"}));
  EXPECT_TRUE(warns("positions", fixes + "1,20,91,181\n", whole, {"moves:6", "off the globe"}));
}

TEST(Glitches, ADeviceMeetsNobodyInAJump) {
  const std::string table = beside_a_post("1,0,-900,0\n1,10,-900,0\n1,20,1100,0\n1,30,1100,0\n");
  EXPECT_TRUE(warns("positions", table, {}, {"moves:6", "jumps", "max_speed"}));
  EXPECT_EQ(contacts_in("positions, max_speed: 200m/s", table),
            Encounters{meeting(0, 1, 14.75, 15.25)});
}

void expect_refusal(const std::string& options, const std::string& content,
                    const std::vector<std::string>& parts) {
  EXPECT_TRUE(refuses([&] { contacts_in(options, content); }, parts)) << content;
}

TEST(Positions, FaultsOfTheTableNameTheirLineAndCause) {
  const auto expect_of_row = [](const std::string& row, const std::string& cause) {
    expect_refusal("positions", beside_a_post(row), {"moves:4", cause});
  };
  expect_of_row("1,5,7", "has 3 cells");
  expect_of_row("1,5,7,5,8,5", "has 6 cells");
  expect_of_row(",5,7,8", "id is empty");
  expect_of_row("1,5,east,8", "'east' is not a number");
  expect_of_row("1,5,1e9,8", "within 1e8");
  expect_of_row("1,01/02/2024 10:00,7,8", "is not a time");
  expect_of_row("1,2024-02-01 10:00,7,8", "an earlier one is a number");
  expect_of_row("1,1709251140000,7,8", "set time_unit");
  expect_refusal("positions", "id,t,x,y\n0,1900-01-01,1,1\n0,2199-01-01,1,1\n",
                 {"moves:3", "100 years after the first"});
  expect_refusal("positions", "id,date,time,x,y\n0,2024-02-01,noon,1,1\n",
                 {"moves:2", "not a date and a time of day"});
  expect_refusal("positions", "id,t,latlon\n0,0,POINT(41.9)\n", {"moves:2", "not two numbers"});
  expect_refusal("positions", "0,0,1,1\n", {"moves:1", "found no header", "columns"});
  expect_refusal("positions", "user,taxi,t,x,y\n", {"moves:1", "'taxi' means the same"});
  expect_refusal("positions", "\n", {"moves", "is empty"});
  expect_refusal("positions", "id,t,x,y\n", {"moves", "holds no positions"});
  expect_refusal("positions, columns: [device, time, x, y]", "0,0,1\n", {"the 4 columns"});
}

TEST(Positions, WrongUnitsAreRefused) {
  const std::string row = "{0},{1},{2},{3}\n";
  expect_refusal("positions", passing_table("id,t,x,y\n", row, true), {"coordinates: degrees"});
  expect_refusal("positions", passing_table("id,t,lon,lat\n", row, false), {"off the globe"});
  expect_refusal("positions", "id,t,lon,lat\n0,0,10,5\n0,9,30,5\n", {"faster than sound"});
  expect_refusal("positions", "id,t,lat,lon\n0,0,116.3,39.9\n0,9,116.3,39.9\n",
                 {"moves:2", "swapped"});
  expect_refusal("positions", "id,t,x,y\n0,0,100,0\n0,1,1100,0\n", {"moves:3", "250 km/h"});
  expect_refusal("positions", "id,t,x,y\n0,0,100,0\n0,1000,110,0\n", {"moves:3", "as with all"});
  expect_refusal("positions", "id,t,x,y\n0,0,100,0\n1,1,110,0\n", {"none is ever present"});
}

TEST(Positions, KeysThatDoNotFitAreRefused) {
  const std::string table = "id,t,x,y\n5,0,100,0\n5,9,110,0\n";
  expect_refusal("positions, columns: [device, time, x]", table, {"test.yaml:1", "must list"});
  expect_refusal("positions, columns: [device, time, x, y, y]", table, {"once each"});
  expect_refusal("positions, max_id: 4", table, {"max_id", "leaves no devices"});
  expect_refusal("positions, max_id: 9", table + "bus,0,1,1\n", {"max_id", "all integers"});
  for (const char* options : {"ns2, max_gap: 1s", "csv, max_speed: 1m/s", "sumo, columns: [x]",
                              "bonnmotion, coordinates: metres", "sumo, time_unit: ms"})
    expect_refusal(options, table, {"does not apply"});
}

/// Each timestep is a time and its elements, and takes one line, from line 2 on.
std::string floating_cars(const std::vector<std::pair<std::string, std::string>>& steps) {
  std::string xml = "<fcd-export>\n";
  for (const auto& [time, elements] : steps)
    xml += text("<timestep time='{}'>{}</timestep>\n", time, elements);
  return xml + "</fcd-export>\n";
}

constexpr const char* kCar = "<vehicle id='a' x='100' y='0'/>";

TEST(Sumo, WhoeverATimestepLeavesOutIsAbsent) {
  const std::string both = kCar + std::string("<person id='a' x='110' y='0'/>");
  const std::string xml = floating_cars({{"07:59:59", ""},
                                         {"08:00:00", both},
                                         {"08:00:01", both},
                                         {"08:00:02", kCar},
                                         {"08:00:03", both + "<container id='c' x='99' y='0'/>"},
                                         {"0:08:00:04.50", both}});
  EXPECT_EQ(contacts_in("sumo", xml), (Encounters{meeting(0, 1, 1, 2), meeting(0, 1, 4, 5.5)}));
  const auto plan = plan_of("sumo", xml);
  EXPECT_EQ(plan->origin(), 28'799 * kSecond);
  EXPECT_EQ(plan->ids(2), (std::map<std::string, DeviceId>{{"a", 0}, {"person:a", 1}}));
  EXPECT_EQ(xs_along(plan->open({.devices = 2}).track_of(1), {0, 1.5, 3, 5, 6}),
            (std::vector<double>{-1, 110, -1, 110, -1}));
}

TEST(Sumo, AFileOfManyPiecesIsReadAndHashedWhole) {
  Random random(random_key(0, "padding"));
  std::string xml = "<!-- ";
  while (xml.size() < 1'500'000) xml += std::to_string(random.below(1'000'000'000));
  xml += " -->" + passing_xml(false);
  const std::string in_two = gzipped(xml.substr(0, 999)) + gzipped(xml.substr(999));
  for (const std::string& content : {xml, gzipped(xml), in_two}) {
    EXPECT_EQ(contacts_in("sumo", content), Encounters{meeting(0, 1, 48, 52)});
    EXPECT_EQ(plan_of("sumo", content)->inputs().begin()->second, sha256(xml));
  }
}

TEST(Sumo, FaultsNameTheirLineAndCause) {
  const auto expect_of_step = [](const std::string& time, const std::string& elements,
                                 const std::string& cause) {
    expect_refusal("sumo", floating_cars({{"5", kCar}, {time, elements}}), {"moves:3", cause});
  };
  expect_of_step("5", kCar, "not after the one before");
  expect_of_step("1:30", kCar, "'1:30' is not a time");
  expect_of_step("", kCar, "this timestep has no time");
  expect_of_step("6", "<vehicle x='1' y='1'/>", "this vehicle has no id");
  expect_of_step("6", "<person id='p' x='1'/>", "this person has no y");
  expect_of_step("6", "<vehicle id='a' x='1,5' y='1'/>", "'1,5' is not a number");
  expect_of_step("6", "<vehicle id='a' x='1' y='1'>", "the XML is damaged");

  const std::string xml = floating_cars({{"5", kCar}, {"6", kCar}});
  expect_refusal("sumo", xml.substr(0, xml.size() - 30), {"moves:3", "cut short"});
  expect_refusal("sumo", xml.substr(0, xml.rfind('<')), {"moves:4", "cut short"});
  expect_refusal("sumo", gzipped(xml).substr(0, 40), {"moves", "gzip", "cut short"});
  expect_refusal("sumo", "id,t,x,y\n", {"moves:1", "not SUMO's floating-car XML"});
  expect_refusal("sumo", "\n<routes/>", {"moves:2", "'routes'", "--fcd-output"});
  expect_refusal("sumo", text("<fcd-export>{}</fcd-export>", kCar), {"not within a timestep"});
  expect_refusal("sumo", floating_cars({{"5", ""}}), {"moves", "no vehicles or persons"});
  expect_refusal("sumo", passing_xml(true), {"coordinates: degrees"});
  expect_refusal("sumo", kGeoComment + passing_xml(false), {"coordinates: metres"});
  EXPECT_TRUE(refuses([] { contact_plan("{kind: trace, path: /no/fcd.xml, format: sumo}"); },
                      {"test.yaml:1", "cannot open"}));
}

/// Devices of unlike speeds and rates of fixes, which often leave and come back.
Movements coming_and_going(Random& random) {
  Movements movements(30);
  for (std::vector<Waypoint>& path : movements) {
    const std::int64_t longest_leg_ms = 200 << random.below(8);
    const std::int64_t top_speed = 1 + random.below(40);
    const auto up_to = [&](std::int64_t most) {
      return static_cast<double>(random.below(2000 * most) - (1000 * most)) / 1000;
    };
    Waypoint next{0, {up_to(200), up_to(200)}, random.below(2) == 0};
    for (; next.time < 200 * kSecond; next.is_silent = random.below(6) == 0) {
      path.push_back(next);
      const Time leg = (1 + random.below(longest_leg_ms)) * kMillisecond;
      next.time += leg;
      next.point.x += up_to(top_speed) * to_seconds(leg);
      next.point.y += up_to(top_speed) * to_seconds(leg);
    }
    path.back().is_silent = true;
  }
  return movements;
}

TEST(StintScan, FindsWhatTheScanOfAllDevicesFinds) {
  const auto by_pair = [](Encounters found) {
    std::ranges::sort(found, {},
                      [](const Encounter& one) { return std::tie(one.a, one.b, one.start); });
    return found;
  };
  for (int seed = 0; seed < 20; ++seed) {
    Random random(random_key(seed, "stints"));
    const Movements movements = coming_and_going(random);
    const double range = 20 + (7.0 * seed);
    const Encounters found = encounters_of_stints(movements, range, 150 * kSecond);
    EXPECT_GT(found.size(), 10);
    EXPECT_TRUE(std::ranges::is_sorted(found, {}, &Encounter::start));
    EXPECT_EQ(by_pair(found), by_pair(encounters_within(movements, range, 150 * kSecond))) << seed;
  }
}

TEST(Tracks, FollowTheRunsIdsAndRepeats) {
  const auto plan = plan_of("ns2, range: 10m, repeat: 2",
                            "$node_(3) set X_ 0\n$node_(3) set Y_ 0\n$node_(1) set X_ 7\n"
                            "$node_(1) set Y_ 0\n$ns_ at 0 \"$node_(3) setdest 80 0 10\"\n");
  EXPECT_EQ(plan->range(), 10);
  const ContactSchedule kept = plan->open({.devices = 4});
  EXPECT_EQ(xs_along(kept.track_of(3), {0, 2, 8, 10, 16, 99}),
            (std::vector<double>{0, 20, 0, 20, 80, 80}));
  EXPECT_EQ(xs_along(kept.track_of(1), {0, 99}), (std::vector<double>{7, 7}));
  for (const DeviceId unnamed : {0, 2, 4}) EXPECT_FALSE(kept.track_of(unnamed)(0));
  EXPECT_EQ(xs_along(plan->open({.devices = 2}).track_of(1), {2}), std::vector<double>{20});
}

TEST(Tracks, AreUnsetForATraceOfContacts) {
  const auto plan = plan_of("csv", "a,b,start,end\n0,1,0,1\n");
  EXPECT_FALSE(plan->range());
  EXPECT_FALSE(plan->open({.devices = 2}).track_of);
}

}  // namespace
}  // namespace starling::movement_files_test
