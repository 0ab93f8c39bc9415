#include <algorithm>
#include <set>
#include "experiments/config/yaml_reader.h"
#include "models/data/description.h"
#include "models/data/task_setting.h"
#include "tests/models/own_data.h"

namespace starling::task_data_test {
namespace {

using Strings = std::vector<std::string>;

Numbers numbers_of(const Split& split) { return {split.numbers.begin(), split.numbers.end()}; }

class TaskData : public OwnData {
 protected:
  Numbers targets(const std::string& content, const std::string& keys = "") {
    return table(content, keys).train.targets;
  }

  Dataset apart(const std::string& train, const std::string& test, const std::string& keys = "") {
    write("train.csv", train);
    write("test.csv", test);
    const std::string test_path = experiment_.folder.path("test.csv");
    return *plan("csv", "train.csv", text("test_path: {}, {}", test_path, keys)).problem.data;
  }

  testing::AssertionResult is_refused(const std::string& content, const std::string& keys,
                                      const Strings& parts) {
    return refuses([&] { table(content, keys); }, parts);
  }
};

/// The text that some tokens stand for.
std::string spelled(const Dataset& data, std::span<const float> tokens) {
  std::string all;
  for (const float token : tokens) all += data.description->characters.at(static_cast<int>(token));
  return all;
}

TEST_F(TaskData, RegressionTakesItsTargetsAsTheyAre) {
  task_ = "regression";
  const std::string rows = "a,cost,days\n1,1500.5,3\n2,-20,4\n";
  const Dataset data = table(rows, "label: [days, cost], normalize: true");
  EXPECT_EQ(data.train.targets, (Numbers{3, 1500.5, 4, -20}));
  EXPECT_EQ(numbers_of(data.train), (Numbers{1, 2}));
  EXPECT_EQ(data.outputs(), 2);
  EXPECT_EQ(data.classes, 1);
  EXPECT_EQ(data.train.labels, (Labels{0, 0}));
  EXPECT_EQ(targets(rows, "label: 2-3"), (Numbers{1500.5, 3, -20, 4}));
  EXPECT_TRUE(
      is_refused(rows + "3,,5\n", "label: cost, missing: mean", {"t.csv:4", "'cost'", "missing"}));
  EXPECT_TRUE(is_refused(rows + "3,1O,5\n", "label: cost", {"t.csv:4", "'cost'", "'1O'"}));
}

TEST_F(TaskData, ATestSplitKeepsEachTargetWithItsRow) {
  task_ = "regression";
  write("t.csv", lines("x,u,v", 50, [](int i) { return text("{}.5,{},{}", i, 2 * i, -i); }));
  const Dataset data = *plan("csv", "t.csv", "label: [u, v]").problem.data;
  ASSERT_EQ(data.test.size(), 10);
  for (std::size_t i = 0; i < 10; ++i) {
    const auto row = static_cast<float>(data.description->test.rows[i]);
    EXPECT_EQ(data.test.numbers[i], row + 0.5);
    EXPECT_EQ(data.test.targets[2 * i], 2 * row);
    EXPECT_EQ(data.test.targets[(2 * i) + 1], -row);
  }
}

TEST_F(TaskData, SeveralLabelsReadAlikeHoweverTheyAreSpelled) {
  task_ = "multi-label";
  const Numbers expected{1, 1, 0, 0, 0, 0, 0, 1, 1};
  EXPECT_EQ(targets("x,a,b,c\n1,1,True,0\n2,0,False,0\n3,0,TRUE,1.0\n", "label: [a, b, c]"),
            expected);
  for (const Strings& cells : std::vector<Strings>{{"a|b", "", "c|b"},
                                                   {"a, b", "", "c, b"},
                                                   {"a;b;", "", "b;c"},
                                                   {"['a', 'b, too']", "[]", "['c', 'b, too']"},
                                                   {"['a' 'b']", "[]", "['b' 'c']"},
                                                   {"[0 1]", "[]", "[1 2]"},
                                                   {"[1, 1, 0]", "[0, 0, 0]", "[0, 1, 1]"},
                                                   {"[1. 1. 0.]", "[0. 0. 0.]", "[0. 1. 1.]"}}) {
    EXPECT_EQ(targets(lines("x,label", 3, [&](int i) { return text("{},\"{}\"", i, cells[i]); })),
              expected)
        << cells[0];
  }
  const std::string spaced = "x,label\n1,a b\n2,\n3,b c\n";
  EXPECT_EQ(targets(spaced, "label_separator: ' '"), expected);
  EXPECT_EQ(table("x,label\n1,b|a\n2,c\n").description->labels, (Strings{"a", "b", "c"}));
  EXPECT_TRUE(is_refused(spaced, "", {"more than one label", "label_separator"}));
  EXPECT_TRUE(is_refused("x,label\n1,a|b\n2,\"c, d\"\n", "", {"t.csv:3", "label_separator"}));
  EXPECT_TRUE(is_refused("x,label\n1,[0 0 1]\n2,[0 2 1]\n", "", {"t.csv:2", "twice"}));
  EXPECT_TRUE(is_refused("x,a,b\n1,0,1\n2,2,0\n", "label: [a, b]", {"t.csv:3", "'a'", "0 or 1"}));
}

TEST_F(TaskData, ACustomTaskKeepsClassLabelsAndTakesNumbersAsTheyAre) {
  // A whole plan would need an exported module.
  const auto read = [&](const std::string& content) {
    const std::string path = experiment_.folder.write("t.csv", content);
    const DatasetRegistry& datasets = experiment_.catalog.datasets;
    const auto csv = datasets.choose(
        parse_yaml(text("{{name: csv, path: {0}, test_path: {0}}}", path), {}), "data");
    const Settings settings =
        with_task(csv.settings, datasets.parameters_of(*csv.description), Node::string("custom"));
    Dataset data = (*csv.maker)(settings);
    prepare(data, settings);
    return data;
  };
  const Dataset named = read("x,label\n1,dog\n2,cat\n3,eel\n");
  EXPECT_EQ(named.task, TaskKind::kCustom);
  EXPECT_EQ(named.classes, 3);
  EXPECT_EQ(named.train.targets, (Numbers{1, 0, 2}));
  EXPECT_EQ(read("x,label\n1,20\n2,0.5\n").train.targets, (Numbers{20, 0.5}));
  EXPECT_TRUE(refuses([&] { read("x,label\n1,2O\n2,5\n"); }, {"t.csv:3", "'2O'"}));
}

TEST_F(TaskData, WhatGoesByLabelIsRefusedWithoutLabels) {
  const std::string rows = lines("x,label", 8, [](int i) { return text("0.5,{}", i % 2); });
  EXPECT_EQ(table(rows).classes, 2);
  task_ = "regression";
  for (const char* kind : {"dirichlet", "shards", "labels, examples: 2", "districts, examples: 2",
                           "phases, examples: 2, phases: [{peers: 1}]"})
    EXPECT_TRUE(
        is_refused(rows, text("partition: {{kind: {}}}", kind), {"class labels", "quantity"}));
  EXPECT_EQ(table(rows, "partition: quantity").train.size(), 8);
  EXPECT_TRUE(refuses([&] { plan("csv", "t.csv", "", "{count: 1, goal: own}"); },
                      {"goal", "class labels"}));
  EXPECT_TRUE(refuses([&] { experiment_.plan({"data=synthetic", "task=regression"}); },
                      {"regression", "'synthetic'", "class label"}));
}

TEST_F(TaskData, ASweepOverTasksReadsTheDataForEach) {
  write("t.csv", lines("x,label", 10, [](int i) { return text("0.5,{}", i % 2); }));
  Node config = plan("csv", "t.csv").resolved;
  Planner planner(experiment_.catalog);
  EXPECT_EQ(planner.plan(config).problem.data->classes, 2);
  config.set("task", Node::string("regression"));
  EXPECT_EQ(planner.plan(config).problem.data->task, TaskKind::kRegression);
}

TEST_F(TaskData, ALabelColumnsNumberIsResolvedAsTextAsItWasReleased) {
  write("t.csv", lines("x,y", 10, [](int i) { return text("0.5,{}", i % 2); }));
  const Node data = *plan("csv", "t.csv", "label: 2").resolved.find("data");
  Strings keys;
  for (const Node& item : data.items) keys.push_back(item.key);
  EXPECT_EQ(joined(keys, " "),
            "name path test_share label missing partition validation normalize augment");
  EXPECT_TRUE(data.find("label")->is_string);
}

TEST_F(TaskData, CategoriesAndFillsComeFromTheTrainingRowsAlone) {
  const std::string train = "age,ward,label\n10,icu,0\n,day,1\n20,,0\n90,icu,1\n";
  const std::string test = "ward,age,label\nnew,NA,0\nday,1000,1\n";
  testing::internal::CaptureStderr();
  const Dataset mean = apart(train, test, "missing: mean");
  EXPECT_TRUE(says(testing::internal::GetCapturedStderr(), {"'ward'", "'new'", "all zeros"}));
  EXPECT_EQ(mean.description->features, (Strings{"age", "ward=day", "ward=icu", "ward="}));
  EXPECT_EQ(numbers_of(mean.train), (Numbers{10, 0, 1, 0, 40, 1, 0, 0, 20, 0, 0, 1, 90, 0, 1, 0}));
  EXPECT_EQ(numbers_of(mean.test), (Numbers{40, 0, 0, 0, 1000, 1, 0, 0}));

  const Dataset codes = apart(train, test, "missing: median, categorical: codes");
  EXPECT_EQ(numbers_of(codes.train), (Numbers{10, 1, 20, 0, 20, 2, 90, 1}));
  EXPECT_EQ(numbers_of(codes.test), (Numbers{20, 3, 1000, 0}));
  EXPECT_TRUE(codes.has_whole_features);

  const Dataset normal = apart(train, test, "missing: mean, categorical: codes, normalize: true");
  EXPECT_EQ(normal.train.normalization.mean, (std::vector<double>{40, 0}));
  EXPECT_EQ(normal.train.normalization.deviation[1], 1);
  EXPECT_FALSE(normal.has_whole_features);
}

TEST_F(TaskData, NeitherSetAsideNorValidationRowsTeachAnything) {
  write("t.csv",
        lines("x,kind,label", 20, [](int i) { return text("{},k{},{}", 1 << i, i, i % 2); }));
  const Dataset data =
      *plan("csv", "t.csv", "missing: mean, validation: 0.5, features: [x, kind]").problem.data;
  double sum = 0;
  std::set<std::string> kinds;
  for (const ExampleId example : data.train.usable()) {
    sum += 1 << data.row_of(example);
    kinds.insert(text("k{}", data.row_of(example)));
  }
  ASSERT_EQ(kinds.size(), 8);
  EXPECT_EQ(data.description->columns[0].fill, std::vector{sum / 8});
  EXPECT_EQ(data.description->columns[1].categories, Strings(kinds.begin(), kinds.end()));
}

TEST_F(TaskData, EveryMeasuredConstantIsListedAndCanBeGiven) {
  const auto measured = [](const Dataset& data) {
    Strings keys;
    for (const auto& [key, cure] : data.measured_constants) keys.push_back(key);
    return keys;
  };
  const std::string rows = "age,ward,label\n10,icu,0\n,day,1\n20,,0\n90,new,1\n";
  EXPECT_EQ(measured(table(rows, "missing: mean, normalize: true")),
            (Strings{"missing", "categories", "normalize"}));
  const std::string wards = "categories: {ward: [icu, null, day, never]}, categorical: codes, ";
  EXPECT_EQ(measured(table(rows, wards + "missing: previous")), Strings{"missing"});
  for (const char* fill : {"fill: 40", "fill: {age: 40}"}) {
    const Dataset given = table(rows, wards + "normalize: {mean: 0, std: 1}, " + fill);
    EXPECT_EQ(measured(given), Strings{});
    EXPECT_EQ(numbers_of(given.train), (Numbers{10, 0, 40, 2, 20, 1, 90, 4}));
  }
  EXPECT_TRUE(is_refused(rows, "fill: 1, missing: mean", {"missing", "no effect"}));
  EXPECT_TRUE(is_refused(rows, "fill: {ward: 1, age: 1}", {"'ward'", "data.fill"}));
  EXPECT_EQ(table(rows, "fill: 0").examples_per_record, 1);
  EXPECT_EQ(table(rows, "fill: 0, window: 2, stride: 1").examples_per_record, 2);

  task_ = "next-token";
  write("t.txt", "abracadabra, abracadabra, abracadabra, abracadabra");
  EXPECT_EQ(measured(*plan("text", "t.txt", "window: 4").problem.data), Strings{"characters"});
  const Dataset given = *plan("text", "t.txt", "window: 4, characters: rbaz").problem.data;
  EXPECT_EQ(measured(given), Strings{});
  EXPECT_EQ(given.description->characters, (Strings{"a", "b", "r", "z", ""}));
  EXPECT_EQ(given.examples_per_record, 2) << "A window's last target starts the next.";
  const std::string ids = "a,b,c,d\n1,2,2,3\n5,4,4,0\n";
  EXPECT_EQ(measured(table(ids, "label: [c, d]")), Strings{"vocabulary"});
  EXPECT_EQ(measured(table(ids, "label: [c, d], vocabulary: 9")), Strings{});
}

TEST_F(TaskData, PaddingIsLeftOutAndNeverPassesUnnoticed) {
  task_ = "next-token";
  const std::string header = "a,b,c,d,e,f,g,h\n";
  const std::string right = header + "1,2,0,0,2,0,0,0\n3,4,5,0,4,5,0,0\n6,7,0,0,7,0,0,0\n";
  const std::string left = header + "9,9,9,1,9,9,1,2\n9,9,9,3,9,9,3,4\n9,9,9,9,9,9,9,5\n";
  EXPECT_TRUE(is_refused(right, "label: 5-8", {"set data.padding to 0"}));
  EXPECT_TRUE(is_refused(left, "label: 5-8", {"set data.padding to 9"}));
  const Numbers expected{2, -100, -100, -100, 4, 5, -100, -100, 7, -100, -100, -100};
  EXPECT_EQ(targets(right, "label: 5-8, padding: 0"), expected);
  EXPECT_EQ(targets(right, "label: 5-8, padding: none")[1], 0);
  EXPECT_EQ(targets(header + "1,2,0,0,2,-100,-100,-100\n", "label: 5-8")[1], -100);
  EXPECT_TRUE(is_refused(right, "label: 5-8, padding: 50", {"padding", "no example has"}));
  EXPECT_TRUE(is_refused(header + "1,2,3,0,1,2,3,-100\n", "label: 5-8", {"tokens themselves"}));
  task_ = "regression";
  EXPECT_TRUE(is_refused(right, "label: 5-8, padding: 0", {"padding", "token ids"}));
}

TEST_F(TaskData, AMarkForNoLabelIsNoClass) {
  const std::string train = "x,label\n1,0\n2,1\n";
  for (const char* test :
       {"3,-1\n4,-1", "3,0\n4,-1", "3,-100\n4,-100", "3,255\n4,255", "3,hidden\n4,hidden"}) {
    EXPECT_TRUE(refuses([&] { apart(train, text("x,label\n{}\n", test)); }, {"test.csv", "secret"}))
        << test;
  }
  EXPECT_TRUE(is_refused(train + "3,-1\n", "", {"example 2", "signed_labels"}));
  EXPECT_EQ(table(train + "3,-1\n", "signed_labels: true").classes, 3);
  EXPECT_EQ(table("x,label\n1,-1\n2,1\n").train.labels, (Labels{0, 1}));
  EXPECT_TRUE(is_refused(train, "signed_labels: true", {"signed_labels", "no effect"}));
  const Dataset ignored = table("x,label\n1,0\n2,-100\n3,1\n");
  EXPECT_EQ(ignored.classes, 2);
  EXPECT_EQ(numbers_of(ignored.test), (Numbers{1, 3}));
  EXPECT_EQ(ignored.row_of(1), 2);
  task_ = "regression";
  EXPECT_TRUE(refuses([&] { apart(train, "x,label\n3,-1\n4,-1\n"); }, {"test.csv", "secret"}));
}

TEST_F(TaskData, WindowsTakeCategoriesToo) {
  const Dataset data =
      table("x,pose,label\n1,sit,0\n2,,1\n,run,0\n", "window: 2, stride: 1, missing: previous");
  EXPECT_EQ(data.shape, (Shape{1, 2, 3}));
  EXPECT_EQ(numbers_of(data.train), (Numbers{1, 0, 1, 2, 0, 1, 2, 1, 0}));
  EXPECT_EQ(data.train.windows.starts, (std::vector<std::int64_t>{0, 3}));
}

TEST_F(TaskData, NoColumnBecomesCategoriesByMistake) {
  EXPECT_TRUE(is_refused("x,label\n1,a\n2,b\n3O,a\n", "", {"t.csv:4", "column 1 'x'", "'3O'"}));
  EXPECT_TRUE(is_refused("x,label\n3O,a\n2,b\n", "", {"t.csv:3", "'3O'", "t.csv:2"}));
  for (const std::string cell : {"\"1,5\"", "$12", "7%", "2024-01-31"})
    EXPECT_TRUE(is_refused(text("x,label\n{0},a\n{0},b\n", cell), "", {"t.csv:2", "not a number"}));
  const std::string named = lines("name,label", 12, [](int i) { return text("p{},{}", i, i % 2); });
  EXPECT_TRUE(is_refused(named, "", {"'name'", "12 different values", "data.ignore"}));
  EXPECT_EQ(table(named, "categorical: [name]").shape, Shape{12});
  EXPECT_EQ(features("x,label\n10,a\n9,b\n3+,a\n", "categorical: {columns: x, encoding: codes}"),
            (Numbers{1, 0, 2}));
  EXPECT_TRUE(is_refused("x,label\n,a\n2,b\n", "", {"t.csv:2", "column 1 'x'", "median"}));
  EXPECT_TRUE(is_refused("x,u,label\n,1,a\n,2,b\n", "missing: mean", {"'x'", "no number"}));
}

TEST_F(TaskData, FeaturesAreWholeOnlyIfAFloatHoldsThemExactly) {
  EXPECT_TRUE(table("x,label\n-3,a\n16777215,b\n").has_whole_features);
  EXPECT_FALSE(table("x,label\n-3,a\n16777217,b\n").has_whole_features);
  EXPECT_FALSE(apart("x,label\n1,a\n2,b\n", "x,label\n1.5,a\n").has_whole_features);
}

TEST_F(TaskData, TextIsCutIntoWindowsAndTestedOnTextThatTrainingLacks) {
  task_ = "next-token";
  write("t.txt",
        "\xEF\xBB\xBF"
        "ab\r\ncafe\u0301 0123456789ABCDEFGHIJ");
  testing::internal::CaptureStderr();
  const Dataset data = *plan("text", "t.txt", "window: 4, stride: 2").problem.data;
  EXPECT_TRUE(says(testing::internal::GetCapturedStderr(), {"only in test"}));
  EXPECT_EQ(data.shape, Shape{4});
  EXPECT_EQ(data.targets_each, 4);
  EXPECT_TRUE(data.has_whole_features);
  EXPECT_EQ(spelled(data, data.train.numbers.first(8)), "ab\ncaf\u00e9 ");
  EXPECT_EQ(spelled(data, std::span(data.train.targets).first(8)), "b\ncaf\u00e9 0");
  EXPECT_EQ(data.train.windows.first_number(2, 4), 4);
  // Every character of its end is different, so any that training had would have a token.
  ASSERT_EQ(data.test.size(), 2);
  EXPECT_EQ(numbers_of(data.test), Numbers(6, data.vocabulary - 1));
  EXPECT_EQ(data.description->characters.back(), "");

  const Dataset bytes = *plan("text", "t.txt", "window: 4, tokens: bytes").problem.data;
  EXPECT_EQ(bytes.vocabulary, 256);
  EXPECT_EQ(bytes.train.numbers[0], 'a');
  EXPECT_TRUE(refuses([&] { plan("text", "t.txt", "window: 4, normalize: true"); },
                      {"normalize", "tokens"}));
  write("latin.txt", "one\ncaf\xE9 noir");
  EXPECT_TRUE(refuses([&] { plan("text", "latin.txt", "window: 2"); }, {"latin.txt:2", "UTF-8"}));
  task_ = "classification";
  EXPECT_TRUE(refuses([&] { plan("text", "t.txt"); }, {"next-token"}));
}

TEST_F(TaskData, EachTextFileIsAUser) {
  task_ = "next-token";
  write("plays/lear.txt", std::string(41, 'l'));
  write("plays/hamlet.txt", std::string(81, 'h'));
  const Plan dealt = plan("text", "plays", "window: 4, partition: natural", "{step_time: 0}");
  EXPECT_EQ(dealt.problem.data->users, (Strings{"hamlet", "lear"}));
  EXPECT_EQ(dealt.world.devices->examples(0).size(), 15);
  EXPECT_EQ(dealt.problem.data->test.by_user[1].size(), 2);
}

TEST_F(TaskData, LeafsSlidingWindowsOfTextAreNotSplitAtRandom) {
  task_ = "next-token";
  const std::string line = "abcdefghijklmnopqrstuvw";
  Strings x;
  Strings y;
  for (std::size_t at = 0; at < 20; ++at) {
    x.push_back(text("\"{}\"", line.substr(at, 3)));
    y.push_back(text("\"{}\"", line[at + 3]));
  }
  write("l.json", text(R"({{"users": ["u"], "user_data": {{"u": {{"x": [{}], "y": [{}]}}}}}})",
                       joined(x), joined(y)));
  const Dataset data = *plan("leaf", "l.json").problem.data;
  EXPECT_EQ(spelled(data, std::span(data.train.targets).last(6)), "mnonop");
  EXPECT_EQ(data.description->test.rows, (std::vector<std::int64_t>{16, 17, 18, 19}));
}

}  // namespace
}  // namespace starling::task_data_test
