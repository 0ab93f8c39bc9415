#include <gtest/gtest.h>

#include <set>
#include "experiments/study/contact_survey.h"
#include "tests/support/assertions.h"
#include "tests/support/files/contact_lists.h"
#include "tests/support/files/scratch.h"

namespace starling::trace_formats_test {
namespace {

Encounters in_format(const std::string& options, const std::string& content, Time stop = kNever) {
  const Scratch folder;
  return encounters(
      text("{{kind: trace, path: {}, format: {}}}", folder.write("trace", content), options),
      {.stop = stop});
}

TEST(TraceFormats, TheOneNeedsNoOrderAndAnUpLastsToTheEnd) {
  EXPECT_EQ(in_format("one",
                      "# c\n9 C M1 1 2 100\n1.0 CONN p2 p10 up\n2 CONN p10 p2 up\n3 CONN 2 10 "
                      "down\n4 CONN p10 p2 down\n5 CONN c1 p2 up\n"),
            (Encounters{meeting(1, 2, 0, 3), meeting(0, 1, 4, 8)}));
  EXPECT_TRUE(
      refuses([] { in_format("one", "1 CONN 1 2 up\n2 CONN 1 2 dow"); }, {"trace:2", "down"}));
}

TEST(TraceFormats, HaggleAndSightings) {
  EXPECT_EQ(in_format("haggle", "1\t2\t10\t20\t1\t0\n2\t1\t15\t30\t1\t0\n"),
            Encounters{meeting(0, 1, 0, 20)});
  const Encounters expected{meeting(0, 1, 0, 40), meeting(1, 2, 60, 80)};
  EXPECT_EQ(in_format("sightings", "140 5 6 MED\n160 6 5 MED\n200 6 7 ADM\n"), expected);
  EXPECT_EQ(in_format("sightings",
                      "# "
                      "timestamp,user_a,user_b,rssi\n0,5,-1,0\n140,5,6,-70\n160,6,5,-71\n170,7,-2,-"
                      "90\n200,6,7,-60\n"),
            expected);
  EXPECT_EQ(in_format("sightings", "a;b;time\n5;6;140\n6;5;160\n6;7;200\n"), expected);
}

TEST(TraceFormats, WaypointsCrossAtExactTimes) {
  const Encounters expected{meeting(0, 1, 45, 55)};
  EXPECT_EQ(in_format("bonnmotion, range: 10m", "0 100 0\n0 0 0 100 200 0\n"), expected);
  const std::string placed =
      "$node_(0) set X_ 100\n$node_(0) set Y_ 0\n$node_(1) set X_ 0\n$node_(1) set Y_ 0\n$ns_ at 0 "
      "\"$node_(1) setdest 200 0 2\"\n";
  EXPECT_EQ(in_format("ns2, range: 10m", placed), expected);
  EXPECT_EQ(in_format("ns2, range: 10m", placed + "$ns_ at 50 \"$node_(1) setdest 0 0 1\"\n"),
            Encounters{meeting(0, 1, 45, 60)});
  EXPECT_TRUE(refuses([] { in_format("bonnmotion", "0 1 2 3 4"); }, {"trace:1", "cut short"}));
}

TEST(TraceFormats, PublicSamplesHaveTheirKnownTotals) {
  STARLING_NEED_SAMPLES();
  const std::vector<std::tuple<std::string, std::string, int, int, double>> samples{
      {"traces/hyccups_v4.csv", "format: csv", 43, 2772, 1'394'282},
      {"traces/cli_10_test.csv", "format: csv", 10, 90, 90'000},
      {"traces/upb-hyccups2012.txt", "columns: [a, b, start, duration], time_unit: ms", 43, 2879,
       100'064'937},
      {"traces/LH10.dat", "format: sightings", 75, 14'037, 648'480},
      {"traces/detailed_list_of_contacts_Hospital.dat_.gz", "format: sightings", 75, 14'037,
       648'480},
      {"traces/traceContatoCenario1.txt", "format: one", 5, 18, 18},
      {"movement/rwp_10.movements.gz", "format: bonnmotion, range: 50m", 10, 27, 2046.2},
      {"movement/rwp_10.ns_movements", "format: ns2, range: 50m", 10, 27, 2046.2}};
  for (const auto& [file, options, devices, contacts, seconds] : samples) {
    const std::string yaml =
        text("contacts: {{kind: trace, path: {}, {}}}\n{}", sample_path(file), options,
             file.starts_with("movement") ? "stop: {time: 600s}" : "");
    const ContactSurvey survey = survey_contacts(parse_yaml(yaml, {}), Catalog(), {});
    EXPECT_EQ(survey.devices, devices) << file;
    EXPECT_EQ(survey.contacts, contacts) << file;
    EXPECT_NEAR(static_cast<double>(survey.link_seconds), seconds, 0.5) << file;
  }
  EXPECT_EQ(contact_plan(text("{{kind: edge-list, path: {}}}", sample_path("graphs/6_star.edges")))
                ->open({.devices = 6})
                .links(0)
                .size(),
            5);
}

std::vector<Edge> dataflow(const std::string& yaml, int devices, std::int64_t round = 0) {
  const auto plan = contact_plan(yaml);
  std::vector<Edge> edges = plan->open({.devices = devices}).links(round);
  EXPECT_EQ(std::set(edges.begin(), edges.end()).size(), edges.size()) << yaml;
  for (const auto& [a, b] : edges) EXPECT_TRUE(0 <= a && a < b && b < devices) << yaml;
  return edges;
}

TEST(Topologies, HaveTheirShapes) {
  EXPECT_EQ(dataflow("ring", 4), (std::vector<Edge>{{0, 1}, {0, 3}, {1, 2}, {2, 3}}));
  EXPECT_EQ(dataflow("ring", 2).size(), 1);
  EXPECT_EQ(dataflow("line", 5).size(), 4);
  for (const int devices : {1, 6, 7})
    EXPECT_EQ(dataflow("complete", devices).size(), devices * (devices - 1) / 2);
  EXPECT_EQ(dataflow("{kind: erdos-renyi, probability: 1}", 6).size(), 15);
  EXPECT_NEAR(dataflow("{kind: erdos-renyi, probability: 0.1}", 200).size(), 1990, 150);
  std::vector<int> degrees(20);
  for (const auto& [a, b] : dataflow("{kind: regular, degree: 5}", 20)) {
    ++degrees[a];
    ++degrees[b];
  }
  EXPECT_EQ(degrees, std::vector(20, 5));
  const std::vector<Edge> world = dataflow("{kind: small-world, rewire: 0.25}", 500);
  EXPECT_EQ(world.size(), 1000);
  EXPECT_NEAR(std::ranges::count_if(
                  world, [](Edge edge) { return (edge.second - edge.first + 2) % 500 > 4; }),
              250, 50);
  EXPECT_EQ(dataflow("regular", 20, 1), dataflow("regular", 20));
  EXPECT_NE(dataflow("{kind: regular, fresh: true}", 20, 1), dataflow("regular", 20));
  EXPECT_TRUE(refuses([] { dataflow("{kind: regular, degree: 3}", 5); }, {"odd"}));
}

bool is_connected(const std::vector<Edge>& edges, int devices) {
  std::set<DeviceId> reached{0};
  for (int pass = 0; pass < devices; ++pass) {
    for (const auto& [a, b] : edges) {
      if (reached.contains(a) || reached.contains(b)) reached.insert({a, b});
    }
  }
  return std::ssize(reached) == devices;
}

TEST(Topologies, AFixedRandomGraphIsConnectedOrRefused) {
  const std::map<std::string, std::string> sparse{{"regular", "degree: 2"},
                                                  {"erdos-renyi", "probability: 0.12"},
                                                  {"small-world", "degree: 2, rewire: 0.9"}};
  const ContactRegistry registry = builtin_contacts();
  for (const Description& kind : registry.descriptions()) {
    if (std::ranges::count(kind.parameters, "fresh", &Parameter::name) == 0) continue;
    const auto plan = contact_plan(text("{{kind: {}, {}}}", kind.name, sparse.at(kind.name)));
    std::set<std::vector<Edge>> graphs;
    for (std::uint64_t seed = 0; seed < 20; ++seed)
      EXPECT_TRUE(is_connected(*graphs.insert(plan->open({seed, 20}).links(0)).first, 20));
    EXPECT_EQ(graphs.size(), 20) << kind.name;
  }
  EXPECT_TRUE(
      refuses([] { dataflow("{kind: regular, degree: 1}", 6); }, {"pieces", "raise it to 3"}));
  EXPECT_TRUE(refuses([] { dataflow("{kind: erdos-renyi, probability: 0.01}", 50); }, {"to 0.14"}));
  EXPECT_TRUE(is_connected(dataflow("{kind: erdos-renyi, probability: 0.14}", 50), 50));
  EXPECT_EQ(dataflow("{kind: regular, degree: 1, fresh: true}", 6).size(), 3);
}

TEST(Topologies, EdgeListsReadInTheUsualForms) {
  const Scratch folder;
  for (const char* form : {"3\n0 1\n1 0\n1 2\n", "source,target,weight\n0,1,0.5\n2,1,1\n",
                           "My graph\n1 2 {}\n2 3 {}\n", "ann;bob\nbob;cy\n"}) {
    EXPECT_EQ(dataflow(text("{{kind: edge-list, path: {}}}", folder.write("edges", form)), 3),
              (std::vector<Edge>{{0, 1}, {1, 2}}))
        << form;
  }
}

TEST(Mobility, RandomPairsAreDisjointAndDistrictsKeepNeighboursTogether) {
  const Encounters pairs =
      encounters("{kind: random-pairs, every: 10s, length: 4s, duration: 25s}", {.devices = 7});
  ASSERT_EQ(pairs.size(), 9);
  EXPECT_EQ(
      (std::set{pairs[6].a, pairs[6].b, pairs[7].a, pairs[7].b, pairs[8].a, pairs[8].b}).size(), 6);
  EXPECT_EQ(pairs[8].end, 24 * kSecond);
  const Encounters walks = encounters(
      "{kind: levy-walk, area: [1km, 1km], range: 30m, duration: 5h, districts: 4, return_home: "
      "0.5}",
      {.devices = 40});
  EXPECT_GT(
      std::ranges::count_if(walks, [](const Encounter& met) { return met.a / 10 == met.b / 10; }),
      0.8 * static_cast<double>(walks.size()));
}

/// Its devices, and its links by the devices' ids.
std::pair<int, std::vector<Edge>> graph_in(const std::string& content,
                                           const std::string& keys = "") {
  const Scratch folder;
  const std::string yaml =
      text("{{kind: edge-list, path: {}, {}}}", folder.write("g", content), keys);
  const int devices = *contact_plan(yaml)->devices();
  return {devices, dataflow(yaml, devices)};
}

TEST(GraphFiles, OneGraphReadsInEveryUsualShape) {
  const std::pair<int, std::vector<Edge>> paw{4, {{0, 1}, {0, 2}, {0, 3}, {1, 2}}};
  for (const char* form :
       {"0 1 {'weight': 1, 'kind': 'a'}\n0 2 {'weight': 2, 'kind': 'b'}\n0 3 {}\n1 2 {}\n",
        "hub ivy\nhub jo\nhub kim\nivy jo\n", "0 1 0.5\n0 2 0.25\n0 3 1\n1 2 1\n",
        "from,to\n-,-\n0,1\n0,2\n0,3\n1,2\n", "weight,source,target\n9,0,1\n9,0,2\n9,0,3\n9,1,2\n",
        "0 1 2 3\n1 2\n2\n3\n", "0 1 2 3\n1 0 2\n2 0 1\n3 0\n", "0: 1, 2, 3\n1: 2\n",
        "0 1 1 1\n1 0 1 0\n1 1 0 0\n1 0 0 0\n", "0 1 1 1\n0 0 1 0\n0 0 0 0\n0 0 0 0\n",
        ",a,b,c,d\na,0,1,1,1\nb,1,0,1,0\nc,1,1,0,0\nd,1,0,0,0\n",
        "%%MatrixMarket matrix coordinate pattern symmetric\n4 4 4\n2 1\n3 1\n4 1\n3 2\n",
        "0.0e+00 1.0e+00\n0.0e+00 2.0e+00\n0.0e+00 3.0e+00\n1.0e+00 2.0e+00\n",
        "\u00e0 \u00e1\na\u0300 \u00e2\n\u00e0 \u00e3\na\u0301 a\u0302\n"})
    EXPECT_EQ(graph_in(form), paw) << form;
  EXPECT_EQ(graph_in("0 1 2 3\n1 2\n", "format: adjacency-list"), paw);
}

TEST(GraphFiles, ADoubtfulOrForeignShapeIsRefusedByName) {
  for (const auto& [form, cause] : std::vector<std::pair<std::string, std::string>>{
           {"0 1 2 3\n1 2\n", "adjacency list"},
           {"0 1 1\n1 0 1\n1 1 0\n0 1 0\n", "adjacency matrix"},
           {"0 1 1\n1 O 1\n1 1 0\n", "adjacency matrix"},
           {"graph [\n  node [ id 0 ]\n]\n", "GML"},
           {"<?xml version='1.0'?>\n<graphml>\n", "GraphML"},
           {"Person A,Person B\nn1,n2\nn2,n3\n", "g:1"},
           {"0 1 5\n1 2 7\n", "adjacency list"},
           {"0 1 0 0\n0 0 1 0\n0 0 0 1\n1 0 0 0\n", "symmetric"},
           {"0 1\n1 NA\n", "g:2"}})
    EXPECT_TRUE(refuses([&] { graph_in(form); }, {cause})) << form;
}

std::string warnings_of(const std::function<void()>& action) {
  testing::internal::CaptureStderr();
  action();
  return testing::internal::GetCapturedStderr();
}

TEST(TraceFormats, WhatIsSkippedOrOddGetsAWarning) {
  EXPECT_TRUE(says(warnings_of([] { graph_in("My lab\n1 2\n2 3\n"); }), {"g:1", "'My lab'"}));
  EXPECT_TRUE(says(warnings_of([] { graph_in("1 2\n3 4\n"); }), {"in 2 pieces"}));
}

TEST(TraceFormats, ADoubtfulNameIsRefusedUntilNamesAreExact) {
  for (const auto& [one, other] : std::vector<std::pair<std::string, std::string>>{
           {"1", "-1"}, {"1", "O"}, {"hub", "\uff48ub"}}) {
    const std::string links = text("2,{}\n2,3\n3,{}\n", one, other);
    EXPECT_TRUE(refuses([&] { graph_in(links); }, {"contacts.exact_names: true"})) << other;
    EXPECT_EQ(graph_in(links, "exact_names: true").first, 4);
    const std::string rows = text("a,b,start,end\n2,{},0,1\n3,{},0,1\n", one, other);
    EXPECT_TRUE(refuses([&] { in_format("csv", rows); }, {"contacts.exact_names: true"})) << other;
    EXPECT_EQ(in_format("csv, exact_names: true", rows).size(), 2);
  }
}

TEST(TraceFormats, WhatWouldBeAGuessIsRefusedWithItsCure) {
  const std::string in_days = "a,b,start,end\n0,1,45000.5,45000.75\n";
  EXPECT_TRUE(refuses([&] { in_format("csv", in_days); }, {"'time_unit: d'"}));
  EXPECT_EQ(in_format("csv, time_unit: d", in_days), Encounters{meeting(0, 1, 0, 21'600)});
  EXPECT_EQ(in_format("csv", "a,b,start (s),end\n0,1,45000.5,45000.75\n"),
            Encounters{meeting(0, 1, 0, 0.25)});
  EXPECT_TRUE(refuses([] { in_format("csv", "a;b;start;end\n0;1;900;1.500\n"); }, {"thousands"}));
  const std::string instants = "a,b,start,end\n0,1,5,5\n";
  EXPECT_TRUE(refuses([&] { in_format("csv", instants); }, {"min_duration"}));
  EXPECT_EQ(in_format("csv, min_duration: 2s", instants), Encounters{meeting(0, 1, 0, 2)});
  const std::string with_status =
      "$node_(0) set X_ 0\n$node_(0) set Y_ 0\n$ns_ at 9 \"$node_(0) setdest 5 5 3 2\"\n";
  EXPECT_TRUE(refuses([&] { in_format("ns2", with_status); }, {"trace:3", "DisasterArea"}));
  EXPECT_TRUE(refuses([] { in_format("bonnmotion", "0 0 0\n0 1 1\n"); }, {"stop.time"}));
  const std::string time_last = "1 2 1000\n2 3 1020\n1 3 1040\n1 2 1060\n";
  EXPECT_TRUE(refuses([&] { in_format("sightings", time_last); }, {"'columns: [a, b, start]'"}));
  EXPECT_EQ(in_format("sightings, columns: [a, b, start]", time_last).back(),
            meeting(0, 1, 60, 80));
}

TEST(TraceFormats, ADeviceIsNeitherMadeUpNorSplitInTwo) {
  for (const std::string lost : {"NA", "nan", "None", "#N/A", "1.23457E+11"})
    EXPECT_TRUE(refuses([&] { in_format("csv", "a,b,start,end\n1," + lost + ",0,5\n"); },
                        {"trace:2", lost}));
  EXPECT_EQ(in_format("csv", "a,b,start,end\nNan,Zo\u00eb,0,5\nZoe\u0308,Nan,9,10\n"),
            (Encounters{meeting(0, 1, 0, 5), meeting(1, 0, 9, 10)}));
}

TEST(TraceFormats, ARepeatedUpEndsAtThePairsNextDown) {
  EXPECT_EQ(
      in_format(
          "one",
          "0 CONN 0 1 up\n4 CONN 0 1 up\n8 CONN 1 0 down\n70 CONN 2 3 up\n75 CONN 2 3 down\n"),
      (Encounters{meeting(0, 1, 0, 8), meeting(2, 3, 70, 75)}));
}

TEST(TraceFormats, HeightsJumpsAndSilentRadiosCount) {
  const std::string stacked =
      "$node_(0) set X_ 5\n$node_(0) set Y_ 5\n$node_(0) set Z_ 0\n"
      "$node_(1) set X_ 5\n$node_(1) set Y_ 5\n$node_(1) set Z_ 80\n";
  EXPECT_EQ(in_format("ns2", stacked, 60 * kSecond), Encounters());
  EXPECT_EQ(
      in_format(
          "ns2",
          stacked + "$ns_ at 10 \"$node_(1) set Z_ 1\"\n$ns_ at 25 \"$node_(1) set X_ 900\"\n",
          60 * kSecond),
      Encounters{meeting(0, 1, 10, 25)});
  EXPECT_EQ(in_format("bonnmotion, range: 10m", "#3D\n0 0 0 0\n0 0 0 100 100 0 0 0\n"),
            (Encounters{{0, 1, 90 * kSecond, kLongestTime}}));

  std::string disaster_area = "0 5 5 0 50 5 5 0 0 6 5 0 20 6 5 2 30 6 5 1 50 6 5 0 ";
  std::ranges::replace(disaster_area, ' ', '\n');
  EXPECT_EQ(in_format("bonnmotion", disaster_area),
            (Encounters{meeting(0, 1, 0, 20), {0, 1, 30 * kSecond, kLongestTime}}));
}

}  // namespace
}  // namespace starling::trace_formats_test
