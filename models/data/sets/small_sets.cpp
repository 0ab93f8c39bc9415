#include "models/data/formats/readers.h"
#include "models/data/sets/published.h"
#include "models/data/tables/data_table.h"
#include "models/data/task_setting.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

std::vector<SharedBytes> files_of_set(const PublishedSet& set, const Settings& settings) {
  return settings.has("path") ? read_copy(set, settings.text("path"))
                              : fetch(set, cache_folder() + "/data/" + set.name);
}

/// Reads a set's `content` as the user's own file would be, by `reading`.
Dataset read_small_set(const std::string& name, std::string content, const ExampleReader& read,
                       const Settings& reading, const Settings& settings) {
  Bundle bundle(std::move(content), name);
  RawData raw;
  read(bundle, reading, raw, raw.train);
  return assemble(std::move(raw), settings, {&bundle});
}

Dataset read_small_table(std::string content, const std::string& label, const Settings& settings) {
  Node given = Node::map();
  given.set("label", Node::string(label));
  const Settings reading = with_task(Settings(given, table_parameters(), "data"),
                                     table_parameters(), settings.node(kTaskOfConfig));
  return read_small_set(settings.text("name"), std::move(content), read_csv_tables, reading,
                        settings);
}

Dataset load_diabetes(const Settings& settings) {
  require_task(settings, {TaskKind::kRegression, TaskKind::kCustom}, "a number to predict");
  const std::vector<SharedBytes> files = files_of_set(
      {.name = "diabetes",
       .files = {{"diabetes_data_raw.csv",
                  "ec2683754c379fdffc39f53922c475eff67e2fb9c94c7c27207b7c4371d51726"},
                 {"diabetes_target.csv",
                  "244713a551f62a291a354212d8a048adec6cb1244b2bc44e66a0698f5006d26d"}},
       .debian_package = "python3-sklearn",
       .debian_folder = "/usr/lib/python3/dist-packages/sklearn/datasets/data",
       .urls = {"https://raw.githubusercontent.com/scikit-learn/scikit-learn/1.2.1/sklearn/"
                "datasets/data/"}},
      settings);
  const std::vector<std::string> patients = split(trimmed(files[0].view), '\n');
  const std::vector<std::string> targets = split(trimmed(files[1].view), '\n');
  std::string table = "age sex bmi bp s1 s2 s3 s4 s5 s6 progression\n";
  for (std::size_t row = 0; row < patients.size(); ++row)
    table += text("{} {}\n", patients[row], targets.at(row));
  return read_small_table(std::move(table), "progression", settings);
}

Dataset load_yeast(const Settings& settings) {
  require_task(settings, {TaskKind::kMultiLabel, TaskKind::kCustom},
               "several labels for each example");
  const std::vector<SharedBytes> files = files_of_set(
      {.name = "yeast",
       .files = {{"yeast.csv", "fd17cb9b53acaaf5e82a9e0795e2667167775915c0e32c1f6fe0fadb0d3bd703"}},
       .urls = {"https://raw.githubusercontent.com/online-ml/river/0.26.1/river/datasets/"},
       .python_wheel = "river==0.26.1",
       .wheel_folder = "river/datasets"},
      settings);
  return read_small_table(std::string(files[0].view), "104-117", settings);
}

Dataset load_opticks(const Settings& settings) {
  require_task(settings, {TaskKind::kNextToken, TaskKind::kCustom}, "only text, with no labels");
  const std::vector<SharedBytes> files = files_of_set(
      {.name = "opticks",
       .files = {{"Isaac.Newton-Opticks.txt",
                  "d4a9ac22462b35e7821a4f2706c211093da678620a8f9997989ee7cf8d507bbd"}},
       .debian_package = "golang-github-andybalholm-brotli-dev",
       .debian_folder = "/usr/share/gocode/src/github.com/andybalholm/brotli/testdata",
       .urls = {"https://raw.githubusercontent.com/andybalholm/brotli/v1.0.4/testdata/"},
       .is_zipped_anew = false},
      settings);
  Dataset data =
      read_small_set("opticks", std::string(files[0].view), read_text_files, settings, settings);
  // The characters of a published book are public.
  data.measured_constants.clear();
  return data;
}

}  // namespace

void add_small_sets(DatasetRegistry& registry) {
  const Schema keys{{"path", Type::kPath, kUnset, "A folder that already has its files."},
                    test_share_parameter()};
  const char* fetched = " Fetched on first use, checked, and cached.";
  registry.add({"diabetes",
                text("For regression: 10 measurements of 442 patients, and how far their disease "
                     "had gone a year later, as scikit-learn ships them.{}",
                     fetched),
                "Efron, Hastie, Johnstone and Tibshirani, Least angle regression, 2004", keys},
               load_diabetes);
  registry.add(
      {"yeast",
       text("For multi-label: 103 measurements of 2,417 genes, each with some of 14 "
            "functions, as River ships them.{}",
            fetched),
       "Elisseeff and Weston, A kernel method for multi-labelled classification, NIPS 2001", keys},
      load_yeast);
  registry.add({"opticks", text("For next-token: one book of English prose, of 567 kB.{}", fetched),
                "Newton, Opticks, fourth edition, 1730, as transcribed for Project Gutenberg",
                keys + text_parameters()},
               load_opticks);
}

}  // namespace starling
