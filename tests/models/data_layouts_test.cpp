#include <gtest/gtest.h>

#include <filesystem>
#include "experiments/config/yaml_reader.h"
#include "models/data/description.h"
#include "models/data/task_setting.h"
#include "models/scoring/scores.h"
#include "tests/models/own_data.h"

namespace starling::data_layouts_test {
namespace {

using Texts = std::vector<std::string>;

class DataLayouts : public OwnData {
 protected:
  /// Each file has ten rows that no other has.
  Dataset tables(const Texts& names, const std::string& keys = "") {
    const std::string folder = text("set{}", ++sets_);
    for (const std::string& name : names) {
      write(text("{}/{}", folder, name),
            lines("x,label", 10, [&](int row) { return text("{}.5,{}", ++rows_, row % 2); }));
    }
    return *plan("csv", folder, keys).problem.data;
  }

  void link(const std::string& target, const std::string& name) {
    std::filesystem::create_symlink(target, experiment_.folder.path(name));
  }

  int sets_ = 0;
  int rows_ = 0;
};

std::vector<std::size_t> sizes_by_user(const Split& split) {
  std::vector<std::size_t> sizes;
  for (const ExampleIds& own : split.by_user) sizes.push_back(own.size());
  return sizes;
}

TEST_F(DataLayouts, AFolderIsAUserHoweverItsFilesLie) {
  for (const Texts& files : std::vector<Texts>{
           {"ann.csv", "bo.csv"},
           {"ann/data.csv", "bo/data.csv"},
           {"ann/jan.csv", "ann/feb.csv", "bo/jan.csv"},
           {"all/ann/2020/jan.csv", "all/ann/2021/jan.csv", "all/bo.csv"},
           {"ann/train.csv", "ann/test.csv", "bo/train.csv"},
           {"ann/train/1.csv", "ann/train/2.csv", "bo/train/1.csv", "bo/test/1.csv"},
           {"train/ann/1.csv", "train/bo/1.csv", "test/bo/2.csv"},
           {"ann.train.csv", "bo.train.csv", "ann.test.csv"},
           {"name=ann/part-0.csv", "name=ann/part-1.csv", "name=b%6F/part-0.csv", "_SUCCESS"},
           {"day=1/site=ann/0.csv", "day=2/site=ann/0.csv", "day=2/site=bo/0.csv"},
           {"split=train/name=ann/0.csv", "split=train/name=bo/0.csv", "split=test/name=bo/0.csv"}})
    EXPECT_EQ(tables(files).users, (Texts{"ann", "bo"})) << files[0];
  EXPECT_EQ(tables({"ann.lee.csv", "10.0.0.1.csv"}).users, (Texts{"10.0.0.1", "ann.lee"}));
  EXPECT_EQ(tables({"vehicle=train/0.csv", "vehicle=test/0.csv", "vehicle=bus/0.csv"}).users,
            (Texts{"bus", "test", "train"}));
  EXPECT_EQ(tables({"a/client_1.csv", "a/client_2.csv", "b/client_1.csv"}).users,
            (Texts{"a/client_1", "a/client_2", "b/client_1"}));
}

TEST_F(DataLayouts, AUsersTestFilesAreItsOwn) {
  using Sizes = std::vector<std::size_t>;
  const Texts files{"ann/train/1.csv", "bo/train/1.csv", "bo/train/2.csv", "bo/test/1.csv"};
  const Dataset data = tables(files);
  EXPECT_EQ(sizes_by_user(data.train), (Sizes{10, 20}));
  EXPECT_EQ(sizes_by_user(data.test), (Sizes{0, 10}));
  write("held/bo/later.csv", "x,label\n0.25,0\n0.75,1\n");
  const Dataset apart =
      tables({"ann/1.csv", "bo/1.csv"}, "test_path: " + experiment_.folder.path("held"));
  EXPECT_EQ(sizes_by_user(apart.test), (Sizes{0, 2}));
}

TEST_F(DataLayouts, TheLayoutSaysWhichLevelIsTheUsers) {
  const Texts files{"jan/ann.csv", "jan/bo.csv", "feb/ann.csv"};
  EXPECT_EQ(tables(files).users, (Texts{"feb", "jan"}));
  EXPECT_EQ(tables(files, "layout: [any, user]").users, (Texts{"ann", "bo"}));
  EXPECT_EQ(tables(files, "layout: [user, user]").users, (Texts{"feb/ann", "jan/ann", "jan/bo"}));
  EXPECT_TRUE(refuses([&] { tables(files, "layout: [any, any, user]"); }, {"more levels"}));
  EXPECT_TRUE(refuses([&] { tables(files, "layout: [user, class]"); }, {"list of user and any"}));
  EXPECT_TRUE(refuses([&] { table("x,label\n1,0\n2,1\n", "layout: [user]"); }, {"a folder"}));
}

TEST_F(DataLayouts, AFoldersKeyIsAColumnThatCanBeNamed) {
  const Texts files{"year=2020/ward=icu/0.csv", "year=2021/ward=icu/0.csv",
                    "year=2021/ward=day/0.csv"};
  EXPECT_EQ(tables(files).description->features, Texts{"x"});
  const Dataset data = tables(files, "device: ward, features: [x, year]");
  EXPECT_EQ(data.users, (Texts{"day", "icu"}));
  EXPECT_EQ(data.train.numbers[1], 2020);
  EXPECT_EQ(data.train.numbers.back(), 2021);
}

TEST_F(DataLayouts, LinksAreFollowedOnceAndOneThatLeadsNowhereIsRefused) {
  tables({"ann/1.csv"});
  tables({"bo/1.csv"});
  link("../set2/bo", "set1/bo");
  link(".", "set1/ann/itself");
  link("..", "set1/above");
  link("../../set1", "set2/bo/back");
  link("nobody@nowhere", "set1/.#lock");
  const Dataset data = *plan("csv", "set1").problem.data;
  EXPECT_EQ(data.users, (Texts{"ann", "bo"}));
  EXPECT_EQ(data.train.size() + data.test.size(), 20);
  link("../unmounted", "set1/cy");
  EXPECT_TRUE(refuses([&] { plan("csv", "set1"); }, {"set1/cy", "link to '../unmounted'"}));
  link("circle", "set2/circle");
  EXPECT_TRUE(refuses([&] { plan("csv", "set2"); }, {"link to"}));
}

TEST_F(DataLayouts, ALinkToItsNeighbourIsASecondName) {
  tables({"ann/1.csv", "cy/1.csv", "cy/2.csv", "2024/1.csv"});
  link("cy", "set1/latest");
  link("2.csv", "set1/cy/newest.csv");
  link("2024", "set1/test");
  const Dataset data = *plan("csv", "set1").problem.data;
  EXPECT_EQ(data.users, (Texts{"ann", "cy"}));
  EXPECT_EQ(data.train.size(), 30);
  EXPECT_EQ(data.test.size(), 10);
}

TEST_F(DataLayouts, APlaceWithTheWordOfASplitIsNotTakenForOne) {
  for (const auto& [file, user] :
       std::map<std::string, std::string>{{"Val-d'Or.csv", "Val-d'Or"},
                                          {"Test Valley/1.csv", "Test Valley"},
                                          {"final_test.csv", "final_test"}}) {
    const Texts files{"Arles.csv", "Brest.csv", file};
    EXPECT_TRUE(refuses([&] { tables(files); }, {file, "data.split_words"}));
    EXPECT_EQ(tables(files, "split_words: alone").users, (Texts{"Arles", "Brest", user}));
    EXPECT_EQ(tables(files, "split_words: anywhere").users, (Texts{"Arles", "Brest"}));
  }
  const Dataset both = tables({"Arles.csv", "Val-d'Or.csv", "test.csv"}, "split_words: alone");
  EXPECT_EQ(both.users, (Texts{"Arles", "Val-d'Or"}));
  EXPECT_EQ(both.test.size(), 10);
  for (const Texts& plain : std::vector<Texts>{{"ann.csv", "ann_test.csv"},
                                               {"ann/1.csv", "ann-test/1.csv"},
                                               {"ann.csv", "test_data_2.csv"},
                                               {"train_full.csv", "test_small.csv"},
                                               {"train.csv", "test_labelled.csv", "sample.csv"}})
    EXPECT_EQ(tables(plain).test.size(), 10) << plain[1];
}

TEST_F(DataLayouts, NumberedUsersAreInTheOrderOfTheirNumbers) {
  EXPECT_EQ(tables({"client_10.csv", "client_2.csv", "client_1.csv"}).users,
            (Texts{"client_1", "client_2", "client_10"}));
  EXPECT_EQ(tables({"a10f.csv", "a9ff.csv"}).users, (Texts{"a10f", "a9ff"}));
  EXPECT_EQ(table("x,label\n1,c10\n2,c2\n3,c10\n4,c2\n").description->labels, (Texts{"c10", "c2"}));
}

TEST_F(DataLayouts, ATestFolderOfLinksIsNotTrainedOn) {
  tables({"ann.csv", "held/bo.csv"});
  tables({"cy.csv"});
  link("../../set2/cy.csv", "set1/held/cy.csv");
  const Dataset data =
      *plan("csv", "set1", "test_path: " + experiment_.folder.path("set1/held")).problem.data;
  EXPECT_EQ(data.train.size(), 10);
  EXPECT_EQ(data.test.size(), 20);
}

TEST_F(DataLayouts, NumbersFarFromZeroAreScaledBeforeTheyAreRounded) {
  const auto row = [](int i) {
    const std::string time = i == 2 ? "" : std::to_string(1'700'000'000 + (2 * i));
    return text("{},{},47.123456{},{}", i % 2 == 0 ? "a" : "b", time, i, i % 2);
  };
  const std::string content = lines("ward,time,latitude,label", 5, row);
  for (const char* keys : {"missing: median, normalize: true", "missing: mean, normalize: true",
                           "fill: 1700000004, normalize: {mean: [0, 0, 1700000004, 47.1234562], "
                           "std: [1, 1, 1, 1e-7]}"}) {
    const Numbers numbers = features(content, keys);
    for (int i = 0; i < 5; ++i) {
      EXPECT_EQ(numbers[(4 * i) + (i % 2)], 1);
      EXPECT_NEAR(numbers[(4 * i) + 2], 2 * (i - 2), 1e-5) << keys;
      EXPECT_NEAR(numbers[(4 * i) + 3], 1e-7 * (i - 2), 1e-12) << keys;
    }
    EXPECT_TRUE(says(table(content, keys).description->json, {"1700000004"}));
  }
}

TEST_F(DataLayouts, WindowsThatOverlapAreStoredOnce) {
  const auto row = [](int i) { return text("{},{}.5,{},{}", i % 2, i, "abc"[i % 3], i / 2 % 2); };
  write("t.csv", lines("who,x,kind,label", 400, row));
  const Dataset rows = *plan("csv", "t.csv", "device: who, window: 10, stride: 3").problem.data;
  EXPECT_LE(rows.train.numbers.size() + rows.test.numbers.size(), 400 * 4);
  for (const Split* split : {&rows.train, &rows.test}) {
    for (ExampleId example = 0; example < split->size(); ++example) {
      const auto window = split->numbers.subspan(split->windows.first_number(example, 40), 40);
      const auto first = static_cast<int>(window[0]);
      ASSERT_EQ(first / 2 % 3, 0);
      ASSERT_EQ(split->labels[example], (first + 18) / 2 % 2);
      for (int step = 0; step < 10; ++step) {
        ASSERT_EQ(window[4UL * step], first + (2 * step) + 0.5);
        ASSERT_EQ(window[(4 * step) + 1 + ((first + (2 * step)) % 3)], 1);
      }
    }
  }

  task_ = "next-token";
  std::map<std::string, std::string> parts;
  for (const char* name : {"train", "test", "val"}) {
    parts[name] = lines(name, 100, [&](int /*line*/) { return std::to_string(++rows_); });
    write(text("book/{}.txt", name), parts[name]);
  }
  const Dataset book = *plan("text", "book", "tokens: bytes, window: 20, stride: 1").problem.data;
  const std::string stored = parts["train"] + parts["val"];
  EXPECT_LT(book.train.numbers.size(), stored.size());
  ASSERT_EQ(book.train.size(), stored.size() - 40);
  for (ExampleId example = 0; example < book.train.size(); ++example) {
    const auto window =
        book.train.numbers.subspan(book.train.windows.first_number(example, 20), 20);
    const auto targets = targets_of(book, book.train, example);
    ASSERT_EQ(std::string(window.begin(), window.end()),
              stored.substr(book.row_of(example) - 19, 20));
    ASSERT_EQ(std::string(targets.begin(), targets.end()),
              stored.substr(book.row_of(example) - 18, 20));
  }
}

TEST_F(DataLayouts, ColumnsThatDifferOnlyInPunctuationAreFoundByTheirSpelling) {
  const std::string content = "HLA-A,HLA_A,label\n1,2,0\n3,4,1\n";
  EXPECT_EQ(features(content, "features: [HLA_A, HLA-A]"), (Numbers{2, 1, 4, 3}));
  EXPECT_TRUE(refuses([&] { table(content, "features: [hla a]"); }, {"two columns"}));
}

TEST_F(DataLayouts, ACustomTasksWholeTargetsAreDealtAsClassesAndStayAsTheyAre) {
  const auto read = [&](const std::function<std::string(int)>& target) {
    write("t.csv", lines("x,label", 40, [&](int i) { return text("{}.5,{}", i, target(i)); }));
    const DatasetRegistry datasets = builtin_datasets();
    const auto csv = datasets.choose(
        parse_yaml(text("{{name: csv, path: {}}}", experiment_.folder.path("t.csv")), {}), "data");
    return (*csv.maker)(
        with_task(csv.settings, datasets.parameters_of(*csv.description), Node::string("custom")));
  };
  const Dataset signs = read([](int i) { return i % 2 == 0 ? "-1" : "1"; });
  EXPECT_EQ(signs.classes, 2);
  for (ExampleId example = 0; example < signs.train.size(); ++example)
    EXPECT_EQ(signs.train.targets[example], (2 * signs.train.labels[example]) - 1);
  EXPECT_EQ(read([](int i) { return text("{}.5", i % 2); }).classes, 1);
  EXPECT_EQ(read([](int i) { return std::to_string(i); }).classes, 1);
}

}  // namespace
}  // namespace starling::data_layouts_test
