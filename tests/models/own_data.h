#pragma once

#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"

namespace starling {

using Numbers = std::vector<float>;

/// Files in a folder of their own, read as a config's `data` says.
class OwnData : public testing::Test {
 protected:
  void write(const std::string& name, const std::string& content) {
    std::filesystem::create_directories(
        std::filesystem::path(experiment_.folder.path(name)).parent_path());
    experiment_.folder.write(name, content);
  }

  Plan plan(const std::string& format, const std::string& path, const std::string& keys = "",
            const std::string& devices = "{count: 1}") {
    return experiment_.plan(
        {text("data={{format: {}, path: {}, {}}}", format, experiment_.folder.path(path), keys),
         "devices=" + devices, "task=" + task_,
         task_ == "next-token" ? "model=char-lstm" : "model=logistic"});
  }

  /// The table is its own test set, so that all of its rows stay, in order.
  Dataset table(const std::string& content, const std::string& keys = "") {
    write("t.csv", content);
    return *plan("csv", "t.csv", text("test_path: {}, {}", experiment_.folder.path("t.csv"), keys))
                .problem.data;
  }

  Numbers features(const std::string& content, const std::string& keys = "") {
    const Dataset data = table(content, keys);
    Numbers all;
    const std::int64_t count = data.shape.numbers();
    for (ExampleId example = 0; example < data.train.size(); ++example) {
      const auto own =
          data.train.numbers.subspan(data.train.windows.first_number(example, count), count);
      all.insert(all.end(), own.begin(), own.end());
    }
    return all;
  }

  std::string warnings(const std::string& content, const std::string& keys = "") {
    testing::internal::CaptureStderr();
    table(content, keys);
    return testing::internal::GetCapturedStderr();
  }

  std::string task_ = "classification";
  Experiment experiment_{"{strategy: fedavg, stop: {rounds: 1}}"};
};

inline std::string lines(const std::string& header, int count,
                         const std::function<std::string(int)>& row) {
  std::string all = header + "\n";
  for (int i = 0; i < count; ++i) all += row(i) + "\n";
  return all;
}

}  // namespace starling
