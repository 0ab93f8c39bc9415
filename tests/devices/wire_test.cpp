#include "devices/messaging/wire.h"

#include "devices/testing/fake_host.h"
#include "tests/support/assertions.h"

namespace starling::wire_test {
namespace {

using namespace std::string_literals;

Frame sample() {
  return {kind_named("gradient"), {1.0}, 0, {{Encoding::uniform(3, 32), 2, 3}}, 258};
}

TEST(Wire, VersionOneHasThisLayout) {
  const std::string bytes =
      "ST\1\4\0\2\1\0\0\1\0\1"
      "\0\0\0\0\0\0\xf0\x3f"
      "\4\0\3\2\3\0\0\0\0\0\0\0"s;
  EXPECT_EQ(encode(sample()), bytes);
  EXPECT_EQ(decode(bytes), sample());
  EXPECT_EQ(encode_payload(std::vector{-0.6, -0.3, 1.0}, Encoding::uniform(3, 32)),
            "\0\0\x80\x3f\xd1\x01"s);
}

TEST(Wire, AFrameHoldsAnyNumberOfParts) {
  for (const std::size_t parts : {0, 254, 255, 256, 700}) {
    const Frame frame{
        kind_named("update"), {}, 2, std::vector<Frame::Part>(parts, {{}, 1, 5, true, true})};
    EXPECT_EQ(encode(frame).size(), 12 + (12 * parts));
    EXPECT_EQ(decode(encode(frame)), frame);
  }
}

struct Sighting {
  int peer = 0;
  Weights model;
};

struct ManyLists {
  static constexpr std::string_view kName = "many_lists";
  std::vector<int> first;
  std::optional<double> absent;
  std::vector<std::vector<int>> nested;
  std::vector<Weights> models;
  std::vector<Sighting> mixed;
  std::vector<ModelChange> changes;
  std::vector<LazyNumber> losses;
  std::vector<OpaqueBytes> keys;
  bool last = false;
};

TEST(Schema, ReadsBackAnyLists) {
  FakeHost host;
  const auto vector = [&](double number) { return host.weights({number, 0, 0}); };
  const Message message = host.message(ManyLists{{1, 2, 3},
                                                 {},
                                                 {{4}, {}, {5, 6}},
                                                 {vector(7), vector(8)},
                                                 {{9, vector(10)}},
                                                 {{vector(11)}},
                                                 {host.number(12)},
                                                 {{13}, {14}},
                                                 true});
  const auto read = message.expect<ManyLists>();
  EXPECT_EQ(read.first, (std::vector{1, 2, 3}));
  EXPECT_FALSE(read.absent);
  EXPECT_EQ(read.nested, (std::vector<std::vector<int>>{{4}, {}, {5, 6}}));
  ASSERT_EQ(read.models.size() + read.mixed.size() + read.changes.size() + read.losses.size(), 5);
  EXPECT_EQ(host.numbers(read.models[1])[0], 8);
  EXPECT_EQ(read.mixed[0].peer + host.numbers(read.mixed[0].model)[0], 19);
  EXPECT_EQ(host.numbers(read.changes[0].numbers)[0], 11);
  EXPECT_EQ(read.keys.at(1).count, 14);
  EXPECT_TRUE(read.last);
  // There are 8 numbers, a computed one, and 8 lengths: only `first`, `models` and `losses` need
  // none.
  EXPECT_EQ(message.packet().bytes, 12 + (8 * 17) + (4 * (12 + (3 * 4))) + (12 + 13) + (12 + 14));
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
  EXPECT_TRUE(throws(with(31, 0x7f), {"damaged"}));
  EXPECT_TRUE(throws([&] { decode(whole + 'x'); }, {"after its end"}));
  for (std::size_t length = 2; length < whole.size(); ++length) {
    EXPECT_TRUE(throws([&] { decode(whole.substr(0, length)); }, {"cut short"})) << length;
  }
}

}  // namespace
}  // namespace starling::wire_test
