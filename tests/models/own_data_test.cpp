#include "tests/models/own_data.h"
#include <algorithm>
#include "models/data/raw_examples.h"

namespace starling::own_data_test {
namespace {

using Names = std::vector<std::string>;

std::string leaf_of(const Names& users, const std::string& labels = "0, 1") {
  Names quoted;
  Names entries;
  for (const std::string& user : users) {
    quoted.push_back('"' + user + '"');
    entries.push_back(text(R"("{}": {{"x": [[0], [1]], "y": [{}]}})", user, labels));
  }
  return text(R"({{"users": [{}], "user_data": {{{}}}}})", joined(quoted), joined(entries));
}

TEST_F(OwnData, OnlyTheChosenColumnsNeedBeNumbers) {
  const std::string rows =
      "27, farm, south, blue, old, 6, low\n50, shop, north, red, new, 4, high\n";
  for (const std::string top : {"", "size, kind, area, colour, state, score, label\n", "Farms\n"})
    EXPECT_EQ(features(top + rows, "label: 7, features: [1, 6]"), (Numbers{27, 6, 50, 4})) << top;
  EXPECT_EQ(features("size, kind, area, colour, state, score, label\n" + rows,
                     "label: 7, features: [score]"),
            (Numbers{6, 4}));
}

TEST_F(OwnData, NoExampleIsTakenForAHeaderNorAHeaderForAnExample) {
  EXPECT_EQ(features("NA,NA,a\n1,2,b\n3,4,a\n", "label: 3, missing: zero"),
            (Numbers{0, 0, 1, 2, 3, 4}));
  EXPECT_EQ(features("7,A5,x,a\n8,113,y,b\n9,B2,z,a\n", "label: 4, features: [1]"),
            (Numbers{7, 8, 9}));
  EXPECT_EQ(features("400,410,class\n1,2,a\n3,4,b\n", "label: 3"), (Numbers{1, 2, 3, 4}));
  EXPECT_EQ(features("2019,2020,kind\n1,2,0\n3,4,1\n", "label: 3"), (Numbers{1, 2, 3, 4}));
  EXPECT_EQ(features("5,0,\n6,1,\n", "label: 2"), (Numbers{5, 6}));
  EXPECT_EQ(features(",0,1\n0,5,0\n1,6,1\n", "label: 3"), (Numbers{5, 6}));
  EXPECT_TRUE(refuses([&] { table("0,1,2\n5,6,2\n7,8,1\n", "label: 3"); }, {"t.csv:1", "header"}));
  EXPECT_EQ(features("0,1,2\n5,6,0\n7,8,1\n", "label: 3"), (Numbers{5, 6, 7, 8}));
}

TEST_F(OwnData, TheRowNumbersOfPandasAndRAreNoFeatures) {
  for (const std::string name : {"", "\"\"", "Unnamed: 0", "Unnamed: 0.1", "rownames", "...1"})
    EXPECT_EQ(features(name + ",u,label\n1,5,a\n2,7,b\n"), (Numbers{5, 7})) << name;
  EXPECT_EQ(features("\"u\" \"label\"\n\"1\" 5 \"a\"\n\"2\" 7 \"b\"\n"), (Numbers{5, 7}));
  EXPECT_EQ(features("rownames,u,label\n1,5,a\n2,7,b\n", "features: [rownames]"), (Numbers{1, 2}));
}

TEST_F(OwnData, OtherRowNumbersAndIdsAreRefusedUntilTheyAreListed) {
  const auto counted = [](int i) { return text("{},0.5,{}", 100 + i, i / 20); };
  const auto shuffled = [](int i) { return text("{},0.5,{}", i * 7 % 40, i % 2); };
  const auto repeated = [](int i) { return text("{},0.5,{}", i % 3, i % 2); };
  const auto is_refused = [&](const std::string& content, const Names& parts,
                              const std::string& keys = "") {
    return refuses([&] { table(content, keys); }, parts);
  };
  EXPECT_TRUE(is_refused(lines("X,u,label", 40, counted), {"'X'", "row number"}));
  EXPECT_TRUE(is_refused(lines("", 40, counted), {"column 1", "row number"}, "label: 3"));
  EXPECT_TRUE(is_refused(lines("n,u,label", 40, shuffled), {"'n'", "row number"}));
  EXPECT_TRUE(is_refused(lines("ShopId,u,label", 40, repeated), {"'ShopId'", "data.ignore"}));
  EXPECT_TRUE(is_refused(lines("user,u,label", 40, repeated), {"'user'", "data.device"}));
  EXPECT_EQ(table(lines("id,u,label", 40, counted), "ignore: [id]").shape, Shape{1});
  EXPECT_EQ(warnings(lines("client,u,label", 40, repeated), "device: client"), "");
  EXPECT_EQ(warnings(lines("acid,u,label", 40, repeated)), "");
  EXPECT_EQ(warnings(lines("day,u,label", 40, counted), "features: [day, u]"), "");
}

TEST_F(OwnData, NamesThatDifferOnlyInUnicodeFormAreOne) {
  const Dataset data =
      table("x,who,label\n1,Zo\u00eb,caf\u00e9\n2,Zoe\u0308,cafe\u0301\n3,Al,tea\n", "device: who");
  EXPECT_EQ(data.train.labels, (Labels{0, 0, 1}));
  EXPECT_EQ(data.users, (Names{"Al", "Zo\u00eb"}));

  write("l/train/a.json", leaf_of({"Zo\u00eb"}, "\"caf\u00e9\", \"tea\""));
  write("l/test/a.json", leaf_of({"Zoe\u0308"}, "\"cafe\u0301\", \"tea\""));
  const Dataset leaf = *plan("leaf", "l").problem.data;
  EXPECT_EQ(leaf.classes, 2);
  EXPECT_EQ(leaf.test.by_user, (std::vector<ExampleIds>{{0, 1}}));
}

TEST_F(OwnData, AMissingLabelOrUserIsRefusedWithItsPlace) {
  for (const std::string word : {"", "NA", "NaN", "<NA>", "NULL", "\\N", "#VALUE!"}) {
    EXPECT_TRUE(refuses([&] { table("x,label\n1,a\n2," + word + "\n"); }, {"t.csv:3", "label"}));
    EXPECT_TRUE(refuses([&] { table("x,who,label\n1," + word + ",a\n", "device: who"); },
                        {"t.csv:2", "device"}));
  }
  for (const std::string label : {"null", "\"NA\"", "\"\""}) {
    write("l.json", leaf_of({"u"}, "0, " + label));
    EXPECT_TRUE(refuses([&] { plan("leaf", "l.json"); }, {"user 'u', example 1", "missing"}));
  }
  write("l.json", leaf_of({"nan"}));
  EXPECT_TRUE(refuses([&] { plan("leaf", "l.json"); }, {"'nan'", "missing"}));
  write("l.json", leaf_of({"u", "u"}));
  EXPECT_TRUE(refuses([&] { plan("leaf", "l.json"); }, {"'u' twice"}));
}

TEST_F(OwnData, WhenUsersAreSplitEveryTrainingUserGetsADevice) {
  write("l/train/all.json", leaf_of({"a", "c", "e"}));
  write("l/test/all.json", leaf_of({"b", "d"}));
  const Plan split = plan("leaf", "l", "partition: natural", "{step_time: 0}");
  ASSERT_EQ(split.world.devices->count(), 3);
  for (DeviceId id = 0; id < 3; ++id) {
    EXPECT_EQ(split.world.devices->examples(id), (ExampleIds{2 * id, (2 * id) + 1}));
    EXPECT_EQ(split.world.devices->user(id), -1) << "It is scored on all the test examples.";
  }
  EXPECT_EQ(split.problem.data->test.size(), 4);
}

TEST_F(OwnData, EachFileOfAFolderIsAUserAndHiddenFoldersAreNot) {
  const std::string rows = lines("x,label", 10, [](int i) { return text("0.5,{}", i % 2); });
  for (const char* name : {"ann.csv", "s.1.csv", "s.2.csv", ".ipynb_checkpoints/ann.csv"})
    write(text("f/v1.0/{}", name), rows);
  EXPECT_EQ(plan("csv", "f").problem.data->users, (Names{"ann", "s.1", "s.2"}));
}

TEST_F(OwnData, APartitionFileCountsTheRowsOfTheUsersFile) {
  write("t.csv", lines("x,label", 40, [](int i) { return text("{}.5,{}", i, i / 20); }));
  write("p.csv", lines("device,example", 20, [](int i) { return text("0,{}", 10 + i); }));
  const std::string partition =
      text("partition: {{kind: file, path: {}}}", experiment_.folder.path("p.csv"));
  testing::internal::CaptureStderr();
  const Plan dealt = plan("csv", "t.csv", partition);
  Numbers expected;
  for (const float x : dealt.problem.data->train.numbers) {
    if (10 < x && x < 30) expected.push_back(x);
  }
  EXPECT_TRUE(says(testing::internal::GetCapturedStderr(),
                   {text("p.csv: {} of the rows", 20 - expected.size()), "test_share"}));
  Numbers held;
  for (const ExampleId example : dealt.world.devices->examples(0))
    held.push_back(dealt.problem.data->train.numbers[example]);
  EXPECT_EQ(held, expected);

  const Table written(experiment_
                          .dry_run({text("data={{format: csv, path: {}, {}}}",
                                         experiment_.folder.path("t.csv"), partition),
                                    "devices.count=1", "output.partition=true"})
                          .file("partition.csv"));
  EXPECT_EQ(written.numbers("example").back() + 0.5, expected.back());
}

}  // namespace
}  // namespace starling::own_data_test
