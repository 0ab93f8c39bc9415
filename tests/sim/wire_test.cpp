#include "sim/network/wire.h"

#include "sim/random.h"
#include "tests/support/assertions.h"

namespace starling::wire_test {
namespace {

using namespace std::string_literals;

const Frame& sample() {
  static const Frame frame{MessageKind::kGradient,
                           258,
                           {1.0},
                           {{Encoding::uniform(3, 32), 2, 3, "\0\0\x80\x3f\xd1\x01"s}}};
  return frame;
}

TEST(Wire, VersionOneHasThisLayout) {
  const std::string bytes =
      "ST\1\4\0\2\1\0\0\1\0\1"s
      "\0\0\0\0\0\0\xf0\x3f"
      "\4\0\3\2\3\0\0\0\0\0\0\0"
      "\0\0\x80\x3f\xd1\x01";
  EXPECT_EQ(encode(sample()), bytes);
  EXPECT_EQ(decode(bytes), sample());
  EXPECT_EQ(encoded_length(sample()), 38);
  EXPECT_EQ(payload_length(sample()), 6);
  EXPECT_EQ(pack_bits(std::vector<std::uint32_t>{1, 2, 7}, 3), "\xd1\x01");
}

TEST(Wire, CodesOfEveryWidthSurvivePacking) {
  Random random(0);
  for (unsigned bits = 1; bits <= 32; ++bits) {
    std::vector<std::uint32_t> codes(37);
    for (std::uint32_t& code : codes) code = random.bits() >> (64 - bits);
    const std::string packed = pack_bits(codes, static_cast<int>(bits));
    EXPECT_EQ(packed.size(), ((37 * bits) + 7) / 8);
    EXPECT_EQ(unpack_bits(packed, 37, static_cast<int>(bits)), codes);
  }
}

TEST(Wire, DamageIsNamed) {
  const std::string whole = encode(sample());
  const auto with = [&](std::size_t place, char byte) {
    return [=] { decode(std::string(whole).replace(place, 1, 1, byte)); };
  };
  EXPECT_TRUE(throws(with(2, 9), {"unknown wire format version 9"}));
  EXPECT_TRUE(throws(with(3, 99), {"unknown message code 99"}));
  EXPECT_TRUE(throws(with(20, 99), {"unknown codec code 99"}));
  EXPECT_TRUE(throws(with(22, 33), {"cannot have 33 bits"}));
  EXPECT_TRUE(throws(with(31, 0x7f), {"cut short"}));
  EXPECT_TRUE(throws([&] { decode(whole + 'x'); }, {"after its end"}));
  for (std::size_t length = 0; length < whole.size(); ++length) {
    EXPECT_TRUE(throws([&] { decode(whole.substr(0, length)); }, {"cut short"})) << length;
  }
}

}  // namespace
}  // namespace starling::wire_test
