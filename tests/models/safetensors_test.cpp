#include "models/spec/safetensors.h"

#include <array>
#include <bit>
#include "models/spec/module_state.h"
#include "tests/support/assertions.h"

namespace starling::safetensors_test {
namespace {

using namespace std::string_literals;

const Architecture& tiny() {
  static const Architecture architecture({LayoutBuilder({.channels = 1}).classifier(2)});
  return architecture;
}

std::string file_of(const std::string& header, const std::string& data) {
  return static_cast<char>(header.size()) + std::string(7, '\0') + header + data;
}

TEST(Safetensors, ReadsHalfAndBrainFloatsInAnyOrder) {
  const std::string bytes =
      file_of(R"({"0.bias":{"dtype":"F16","shape":[2],"data_offsets":[0,4]},)"
              R"("0.weight":{"dtype":"BF16","shape":[2,1],"data_offsets":[4,8]}})",
              "\0\x3c\0\xc0\0\x3f\x40\x40"s);
  EXPECT_EQ(from_safetensors(bytes, tiny(), "").numbers, (std::vector<double>{0.5, 3, 1, -2}));
}

TEST(Safetensors, WhatIsWrittenReadsBackAndNoPrefixOfItDoes) {
  const std::vector<double> weights{0.1, 0.2, 0.3, 0.4};
  const std::string bytes = to_safetensors(tiny().at(1), weights, 64);
  EXPECT_EQ(from_safetensors(bytes, tiny(), "").numbers, weights);
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    EXPECT_TRUE(
        refuses([&] { from_safetensors(bytes.substr(0, length), tiny(), "w.st"); }, {"w.st: "}));
  }
}

TEST(Safetensors, OtherModelsAndPicklesAreExplained) {
  const Layout wider = LayoutBuilder({.channels = 3}).classifier(2);
  const std::string bytes = to_safetensors(wider, std::vector<double>(8), 32);
  EXPECT_TRUE(refuses([&] { from_safetensors(bytes, tiny(), ""); },
                      {"'0.weight' [2,3]", "'0.weight' [2,1]"}));
  EXPECT_TRUE(refuses([] { from_safetensors("PK\3\4 and so on", tiny(), ""); }, {"save_file"}));
}

TEST(Safetensors, AHeaderLengthMayLookLikeAMagicNumber) {
  const std::string header = R"({"0.bias":{"dtype":"F16","shape":[2],"data_offsets":[0,4]},)"
                             R"("0.weight":{"dtype":"F16","shape":[2,1],"data_offsets":[4,8]}})";
  // These start as a zip archive, a pickle and a gzip file do.
  for (const std::uint64_t length : {0x4B50, 0x034B50, 0x0280, 0x7B80, 0x8B1F}) {
    const auto start = std::bit_cast<std::array<char, 8>>(length);
    const std::string bytes = std::string(start.begin(), start.end()) + header +
                              std::string(length - header.size(), ' ') + std::string(8, '\0');
    EXPECT_EQ(from_safetensors(bytes, tiny(), "").numbers, std::vector<double>(4)) << length;
  }
}

TEST(Safetensors, AModulesTiedFrozenAndIntegerTensorsAreSavedButNeedNotBeGiven) {
  Layout layout = tiny().at(1);
  layout.module_state = std::make_shared<ModuleState>(
      ModuleState{.kept = {{"0.bias", {"I16", {2}, TensorBytes("\7\0\xFF\xFF"s)}},
                           {"frozen", {"F16", {1}, TensorBytes("\0\x3c"s)}}},
                  .aliases = {{"tied", "0.weight"}}});
  const Architecture module({layout});
  const std::string saved = to_safetensors(layout, std::vector{0.5, 1.5, 2.6, -3.2}, 32);
  EXPECT_EQ(from_safetensors(saved, module, "").numbers, (std::vector{0.5, 1.5, 3.0, -3.0}));
  EXPECT_EQ(kept_in_safetensors(saved, *layout.module_state, "").at("frozen").bytes,
            TensorBytes("\0\x3c"s));

  const std::string tied = R"("tied":{"dtype":"F16","shape":[2,1],"data_offsets":[0,4]})";
  const std::string data = "\0\x3c\0\xc0\0\0\0\0"s;
  EXPECT_EQ(from_safetensors(file_of("{" + tied + "}", data), module, "").numbers,
            (std::vector<double>{1, -2, 7, -1}));
  const std::string other = R"({"0.weight":{"dtype":"F16","shape":[2,1],"data_offsets":[4,8]},)";
  EXPECT_TRUE(refuses([&] { from_safetensors(file_of(other + tied + "}", data), module, ""); },
                      {"'0.weight' and 'tied' differ"}));
}

}  // namespace
}  // namespace starling::safetensors_test
