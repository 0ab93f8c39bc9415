#include <algorithm>
#include <boost/crc.hpp>
#include <set>
#include "models/data/description.h"
#include "sim/base/random.h"
#include "tests/models/own_data.h"

// A split that Starling makes never lets a model see what it is scored on.

namespace starling::leaks_test {
namespace {

using Strings = std::vector<std::string>;
using Records = std::set<Numbers>;

constexpr int kDistinctRows = 120;

/// Four bytes, which differ from row to row.
std::string bytes_of(int row) {
  Random random(random_key(0, "row", row));
  std::string bytes;
  for (int i = 0; i < 4; ++i) bytes += static_cast<char>(random.below(256));
  return bytes;
}

std::string cells_of(int row) {
  Strings cells;
  for (const unsigned char byte : bytes_of(row)) cells.push_back(std::to_string(byte));
  return joined(cells, ",");
}

std::string big_endian(std::uint32_t number) {
  std::string bytes;
  for (const unsigned shift : {24U, 16U, 8U, 0U}) bytes += static_cast<char>(number >> shift);
  return bytes;
}

/// Of 2 by 2 grey pixels, not compressed.
std::string png_of(const std::string& pixels) {
  const auto chunk = [](const std::string& content) {
    boost::crc_32_type crc;
    crc.process_bytes(content.data(), content.size());
    return big_endian(content.size() - 4) + content + big_endian(crc.checksum());
  };
  const std::string rows = '\0' + pixels.substr(0, 2) + '\0' + pixels.substr(2);
  std::uint32_t low = 1;
  std::uint32_t high = 0;
  for (const unsigned char byte : rows) high += low += byte;
  return "\x89PNG\r\n\x1A\n" +
         chunk("IHDR" + big_endian(2) + big_endian(2) + std::string("\x08\0\0\0\0", 5)) +
         chunk("IDAT" + std::string("\x78\x01\x01\x06\0\xF9\xFF", 7) + rows +
               big_endian((high << 16U) | low)) +
         chunk("IEND");
}

std::string npy_of(const std::string& shape, const std::string& bytes) {
  const std::string header =
      text("{{'descr': '|u1', 'fortran_order': False, 'shape': ({}), }}\n", shape);
  return std::string("\x93NUMPY\x01\0", 8) + static_cast<char>(header.size()) + '\0' + header +
         bytes;
}

/// Character `row` of a text in which all differ.
std::string character_of(int row) {
  return {'\xE5', static_cast<char>(0x80 + (row / 64)), static_cast<char>(0x80 + (row % 64))};
}

std::vector<int> rows_from(int first, int count, int copies = 1) {
  std::vector<int> rows;
  for (int i = 0; i < count * copies; ++i) rows.push_back(first + (i % count));
  return rows;
}

/// What an example gives away: itself or, if it is a window, each of its numbers.
Records records_of(const Dataset& data, const Split& split, const ExampleIds& examples) {
  Records records;
  const std::int64_t width = data.shape.numbers();
  for (const ExampleId example : examples) {
    Numbers row;
    const std::int64_t first = split.windows.first_number(example, width);
    for (std::int64_t at = first; at < first + width; ++at)
      row.push_back(split.pixels.empty() ? split.numbers[at]
                                         : static_cast<float>(split.pixels[at]));
    if (!data.overlap) {
      records.insert(row);
      continue;
    }
    if (data.task == TaskKind::kNextToken)
      row.push_back(split.targets[split.windows.first_target(example, width) + width - 1]);
    for (const float number : row) records.insert({number});
  }
  return records;
}

bool share_any(const Records& some, const Records& others) {
  return std::ranges::any_of(some, [&](const Numbers& record) { return others.contains(record); });
}

ExampleIds validation_of(const Dataset& data) {
  ExampleIds all;
  for (const ExampleIds& some : data.validation) all.insert(all.end(), some.begin(), some.end());
  return all;
}

class Leaks : public OwnData {
 protected:
  /// Those of the catalog that read the user's own files. Only pyarrow writes Parquet, so
  /// test_data_formats.py has that.
  Strings formats() const {
    Strings names;
    for (const Description& entry : experiment_.catalog.datasets.descriptions()) {
      const auto path = std::ranges::find(entry.parameters, "path", &Parameter::name);
      if (path != entry.parameters.end() && path->fallback == kRequired && entry.name != "parquet")
        names.push_back(entry.name);
    }
    return names;
  }

  /// Writes one split into the folder that is called as the format is.
  void write_split(const std::string& format, const std::string& split,
                   const std::vector<int>& rows) {
    const std::string stem = text("{}/{}", format, split);
    const auto each = [&](const auto& spell, const char* between = "") {
      Strings parts;
      std::ranges::transform(rows, std::back_inserter(parts), spell);
      return joined(parts, between);
    };
    const std::string labels =
        each([](int row) { return std::string(1, static_cast<char>(row % 3)); });
    if (format == "csv") {
      write(stem + ".csv", "a,b,c,d,label\n" + each([](int row) {
                             return text("{},{}\n", cells_of(row), row % 3);
                           }));
    } else if (format == "leaf") {
      write(stem + "/all.json",
            text(R"({{"users": ["u"], "user_data": {{"u": {{"x": [{}], "y": [{}]}}}}}})",
                 each([](int row) { return text("[{}]", cells_of(row)); }, ","),
                 each([](int row) { return std::to_string(row % 3); }, ",")));
    } else if (format == "npz") {
      write(stem + "_x.npy", npy_of(text("{}, 4", rows.size()), each(bytes_of)));
      write(stem + "_y.npy", npy_of(text("{},", rows.size()), labels));
    } else if (format == "idx") {
      const std::string count = big_endian(rows.size());
      write(stem + "-images-idx3",
            big_endian(0x803) + count + big_endian(2) + big_endian(2) + each(bytes_of));
      write(stem + "-labels-idx1", big_endian(0x801) + count + labels);
    } else if (format == "images") {
      for (std::size_t i = 0; i < rows.size(); ++i)
        write(text("{}/{}/{}.png", stem, rows[i] % 3, i), png_of(bytes_of(rows[i])));
    } else {
      ASSERT_EQ(format, "text") << "Teach this test to write the new format.";
      write(stem + ".txt", each(character_of));
    }
  }

  /// Also sets the task.
  std::string keys_of(const std::string& format) {
    task_ = format == "text" ? "next-token" : "classification";
    if (format != "text") return "";
    std::string all;
    for (const int row : rows_from(0, 600)) all += character_of(row);
    return text("window: 4, stride: 2, characters: {}, ", all);
  }

  /// With every partition of the catalog that can deal this data.
  void expect_no_leak(const std::string& format, const std::string& path, const std::string& keys) {
    for (const Description& partition : experiment_.catalog.partitions.descriptions()) {
      SCOPED_TRACE(text("{} by {}", path, partition.name));
      const std::string all = keys + "validation: 0.15, local_test: 0.25, partition: ";
      const Dataset data = *plan(format, path, all + "iid").problem.data;
      const ExampleIds usable = data.train.usable();
      write("hands.csv", lines("device,example", 3 * static_cast<int>(usable.size()), [&](int i) {
              return text("{},{}", i % 7 % 3, data.row_of(usable[i / 3]));
            }));
      const std::map<std::string, std::string> required{
          {"file", ", path: " + experiment_.folder.path("hands.csv")},
          {"labels", ", examples: 24"},
          {"districts", ", examples: 24, labels: [[0, 1], [1, 2]]"},
          {"phases", ", examples: 24, phases: [{peers: 1}]"}};
      const std::string& kind = partition.name;
      if (kind == "natural" && data.users.empty()) continue;
      try {
        expect_no_leak(plan(
            format, path,
            text("{}{{kind: {}{}}}", all, kind, required.contains(kind) ? required.at(kind) : ""),
            kind == "natural" ? "{step_time: 0}" : "{count: 6}"));
      } catch (const InputError& error) {
        EXPECT_TRUE(task_ == "next-token" && says(error.what(), {"class labels"})) << error.what();
      }
    }
  }

  static void expect_no_leak(const Plan& plan) {
    const Dataset& data = *plan.problem.data;
    // This is all that pretraining may draw from.
    ExampleIds trained = plan.problem.examples_of(kNobody);
    ExampleIds held;
    for (DeviceId id = 0; id < plan.world.devices->count(); ++id) {
      std::ranges::copy(plan.problem.examples_of(id), std::back_inserter(trained));
      std::ranges::copy(plan.problem.local_test_of(id), std::back_inserter(held));
    }
    const std::vector<Records> parts{records_of(data, data.train, trained),
                                     records_of(data, data.train, held),
                                     records_of(data, data.train, validation_of(data)),
                                     records_of(data, data.test, data.test.usable())};
    for (std::size_t part = 0; part < parts.size(); ++part) {
      EXPECT_FALSE(parts[part].empty()) << part;
      for (std::size_t other = 0; other < part; ++other)
        EXPECT_FALSE(share_any(parts[part], parts[other])) << part << " and " << other;
    }
  }
};

TEST_F(Leaks, NoFormatOrPartitionPutsARecordOnTwoSides) {
  for (const std::string& format : formats()) {
    write_split(format, "train",
                format == "text" ? rows_from(0, 500) : rows_from(0, kDistinctRows, 2));
    if (format == "idx") write_split(format, "test", rows_from(kDistinctRows, 9));
    expect_no_leak(format, format, keys_of(format));
  }
}

TEST_F(Leaks, NorDoWindowsOfUsersWhoseRowsAlternate) {
  write("windows.csv",
        lines("x,who,label", 900, [](int i) { return text("{}.5,{},{}", i, i % 2, i / 4 % 3); }));
  expect_no_leak("csv", "windows.csv", "device: who, window: 6, stride: 2, ");
}

TEST_F(Leaks, NorDoCopiesThatSeveralUsersHoldWhenConstantsAreMeasured) {
  write("ann/a.csv",
        lines("a,b,c,d,label", 150, [](int i) { return text("{},{}", cells_of(i), i % 3); }));
  write("ann/b.csv",
        lines("a,b,c,d,label", 150, [](int i) { return text("{},{}", cells_of(199 - i), i % 3); }));
  expect_no_leak("csv", "ann", "normalize: true, ");
}

TEST_F(Leaks, NorDoesARecordingThatStandsTwiceInAFile) {
  write("t.csv",
        lines("x,label", 1280, [](int i) { return text("{}.5,{}", i % 640, i / 32 % 2); }));
  const Dataset data = *plan("csv", "t.csv", "window: 32").problem.data;
  EXPECT_EQ(data.test.size(), 8);
  EXPECT_FALSE(share_any(records_of(data, data.train, data.train.usable()),
                         records_of(data, data.test, data.test.usable())));
}

TEST_F(Leaks, AFoldersTestAndValidationFilesAreThoseSplitsInEveryFormat) {
  for (const std::string& format : formats()) {
    SCOPED_TRACE(format);
    const std::string keys = keys_of(format);
    const auto sizes = [&](const std::string& more = "") {
      const Dataset data = *plan(format, format, keys + more).problem.data;
      return std::vector{std::ssize(data.train.usable()), std::ssize(validation_of(data)),
                         std::ptrdiff_t{data.test.size()}};
    };
    const auto examples = [&](std::ptrdiff_t rows) {
      return format == "text" ? (rows - 3) / 2 : rows;
    };
    write_split(format, "train", rows_from(0, 31));
    write_split(format, "val", rows_from(40, 9));
    EXPECT_EQ(sizes(), (std::vector<std::ptrdiff_t>{examples(31), 0, examples(9)}));
    write_split(format, "test", rows_from(60, 15));
    EXPECT_EQ(sizes(), (std::vector{examples(31), examples(9), examples(15)}));
    EXPECT_TRUE(refuses([&] { sizes("test_share: 0.5"); }, {"test_share"}));
  }
}

TEST_F(Leaks, ATestPathInsideTheFolderIsNotTrainedOn) {
  for (const auto& [format, ending] : {std::pair<std::string, std::string>{"csv", ".csv"},
                                       {"text", ".txt"},
                                       {"leaf", ""},
                                       {"images", ""}}) {
    write_split(format, "train", rows_from(0, 31));
    write_split(format, "later", rows_from(40, 9));
    std::filesystem::rename(experiment_.folder.path(text("{}/train{}", format, ending)),
                            experiment_.folder.path(text("{}/early{}", format, ending)));
    const std::string test_path = experiment_.folder.path(text("{}/./later{}", format, ending));
    const Dataset data =
        *plan(format, format, keys_of(format) + "test_path: " + test_path).problem.data;
    EXPECT_FALSE(share_any(records_of(data, data.train, data.train.usable()),
                           records_of(data, data.test, data.test.usable())))
        << format;
  }
}

TEST_F(Leaks, UsersKeepTheirNamesAcrossSplitsAndOtherNamesAreNoSplits) {
  const auto read = [&](const std::string& folder, const Strings& files) {
    for (const std::string& file : files)
      write(text("{}/{}.csv", folder, file),
            lines("x,label", 5, [](int i) { return text("0.5,{}", i % 2); }));
    return *plan("csv", folder).problem.data;
  };
  int folder = 0;
  for (const Strings& files : std::vector<Strings>{{"train/ann", "train/bo", "test/bo"},
                                                   {"ann/train", "bo/train", "bo/test"},
                                                   {"ann_train", "bo_train", "bo_test"},
                                                   {"ann", "bo", "TestSet-bo"}}) {
    const Dataset data = read(std::to_string(++folder), files);
    EXPECT_EQ(data.users, (Strings{"ann", "bo"})) << files[0];
    EXPECT_EQ(data.test.by_user, (std::vector<ExampleIds>{{}, {0, 1, 2, 3, 4}})) << files[0];
  }
  EXPECT_EQ(read("modes", {"bus", "train"}).users, (Strings{"bus", "train"}));
  EXPECT_EQ(read("devices", {"dev1", "hub"}).users, (Strings{"dev1", "hub"}));
  EXPECT_EQ(read("trials", {"test_1", "test_2"}).users, (Strings{"test_1", "test_2"}));
}

TEST_F(Leaks, RowsThatAreEqualByChanceAreSplitAsAnyOthers) {
  write("t.csv",
        lines("a,b,label", 400, [](int i) { return text("{},{},{}", i % 4, i % 5, i % 2); }));
  const Dataset data = *plan("csv", "t.csv").problem.data;
  EXPECT_EQ(data.test.size(), 80);
  EXPECT_EQ(records_of(data, data.train, data.train.usable()).size(), 20);
}

TEST_F(Leaks, ConstantsComeFromNoExampleThatADeviceHoldsOut) {
  write("t.csv", lines("x,label", 100, [](int i) { return text("{}.5,{}", i * i, i % 2); }));
  for (const std::string key : {"normalize: true", "missing: mean"}) {
    const Plan dealt =
        plan("csv", "t.csv", key + ", validation: 0.1, local_test: 0.3", "{count: 3}");
    const Dataset& data = *dealt.problem.data;
    double sum = 0;
    double count = 0;
    for (DeviceId id = 0; id < 3; ++id) {
      for (const ExampleId example : dealt.problem.examples_of(id))
        sum += data.train.numbers[example];
      count += static_cast<double>(dealt.problem.examples_of(id).size());
    }
    EXPECT_EQ(count, 50);
    const std::vector<double>& measured =
        key == "missing: mean" ? data.description->columns[0].fill : data.train.normalization.mean;
    EXPECT_FLOAT_EQ(static_cast<float>(measured.at(0)), static_cast<float>(sum / count));
  }
}

TEST_F(Leaks, ACrowdThatSharesExamplesHoldsOutItsShareWithoutAskingEveryDevice) {
  const Plan dealt = experiment_.plan(
      {"data={name: synthetic, examples: 400, local_test: 0.25}", "devices.count=1"});
  const Dataset& data = *dealt.problem.data;
  int asked = 0;
  const LocalTest crowd(data, 0.25, 0, 1'000'000, [&](DeviceId id) {
    ++asked;
    return Random(random_key(0, "hand", id)).sample(400, 20);
  });
  EXPECT_EQ(asked, 80);
  EXPECT_NEAR(static_cast<double>(crowd.trainable(data).size()), 300, 15);
}

TEST_F(Leaks, WindowsAreHeldOutFromTheEndAfterAGap) {
  write("t.csv", lines("x,label", 10, [](int i) { return text("{}.5,{}", i, i % 2); }));
  const Plan dealt = plan(
      "csv", "t.csv",
      "window: 3, stride: 1, local_test: 0.25, test_path: " + experiment_.folder.path("t.csv"));
  auto [train, test] = dealt.world.devices->local_split(0);
  std::ranges::sort(train);
  std::ranges::sort(test);
  EXPECT_EQ(train, (ExampleIds{0, 1, 2, 3}));
  EXPECT_EQ(test, (ExampleIds{6, 7}));
}

}  // namespace
}  // namespace starling::leaks_test
