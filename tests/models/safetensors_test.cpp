#include "models/safetensors.h"

#include "tests/support/assertions.h"

namespace starling {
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

}  // namespace
}  // namespace starling
