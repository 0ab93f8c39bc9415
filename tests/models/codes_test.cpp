#include <map>

#include "devices/messaging/message.h"
#include "tests/support/assertions.h"

namespace starling::codes_test {
namespace {

using Codes = std::map<int, std::string>;

Codes codes_in(const auto& table) {
  Codes codes;
  for (const auto& row : table.rows()) {
    if (const auto code = static_cast<int>(row.code); code < kFirstUserCode) codes[code] = row.name;
  }
  return codes;
}

Codes message_codes() {
  Codes codes;
  for (const std::string_view name : kBuiltinMessages)
    codes[static_cast<int>(kind_named(name))] = name;
  return codes;
}

// Stored files and other programs depend on these numbers. Add rows; never edit one.
TEST(Codes, NeverChange) {
  // clang-format off
  EXPECT_EQ(codes_in(op_table()), (Codes{
      {1, "initialize"}, {2, "shard"}, {3, "train"}, {4, "gradient"}, {5, "apply"}, {6, "extract"},
      {7, "fill"}, {8, "transmit"}, {9, "combine"}, {10, "evaluate"}, {11, "export"},
      {12, "grow"}, {13, "grow_state"}, {14, "coverage"}, {15, "divide"},
      {16, "aggregate"}, {17, "distance"}, {18, "loss"}, {19, "join"},
      {20, "noise"}, {21, "statistics"}, {22, "replace"}, {23, "traced"}, {24, "freeze"},
      {25, "score"}, {26, "clip"}, {27, "clipped_gradients"}, {28, "mask"}, {29, "masked_sum"},
      {30, "unmask"}, {31, "complete"}, {32, "count_beyond"}, {33, "encode"}, {34, "decode"},
      {35, "constant"}, {36, "part"}, {37, "with_part"}, {38, "shuffle"}, {39, "forward"},
      {40, "eager_fit"}}));
  EXPECT_EQ(codes_in(codec_table()), (Codes{
      {1, "float16"}, {2, "float32"}, {3, "float64"}, {4, "uniform"}, {5, "uniform64"},
      {6, "bfloat16"}, {7, "qsgd"}, {8, "top-k"}, {9, "random-k"},
      {10, "sign"}, {11, "examples"}, {12, "masked"}, {13, "opaque"}}));
  EXPECT_EQ(message_codes(), (Codes{
      {1, "greeting"}, {2, "refusal"}, {3, "gradient_request"}, {4, "gradient"}, {5, "swap_offer"},
      {6, "swap_answer"}, {7, "global_model"}, {8, "update"},
      {9, "step_request"}, {10, "examples_request"}, {11, "examples"}, {12, "model_request"},
      {13, "acknowledgement"}, {14, "model"}, {15, "loss_request"}, {16, "loss_report"},
      {17, "key_request"}, {18, "public_keys"}, {19, "neighbours_keys"}, {20, "sealed_shares"},
      {21, "unmasking_request"}, {22, "opened_shares"}, {23, "local_training"},
      {24, "result_request"}, {25, "at_the_cut"}}));
  // clang-format on
}

TEST(Codes, AnUnknownOneIsNamed) {
  EXPECT_TRUE(throws([] { name_of(OpCode{999}); }, {"unknown op code 999"}));
  EXPECT_TRUE(throws([] { name_of(Codec{998}); }, {"unknown codec code 998"}));
  EXPECT_TRUE(throws([] { name_of(MessageKind{0}); }, {"unknown message code 0"}));
}

TEST(Codes, OfAnExtensionFollowFromItsNameAlone) {
  const MessageKind before = kind_named("second");
  declare_message("first");
  EXPECT_EQ(declare_message("second"), before);
  EXPECT_EQ(name_of(before), "second");
  // FNV-1a of "a" is 0xe40c292c.
  EXPECT_EQ(static_cast<unsigned>(kind_named("a")), 0x8000U | (0x292cU ^ 0x4818U));
}

TEST(Codes, OneThatIsTakenIsRefused) {
  CodeTable<OpName> table("op");
  table.add({OpCode{7}, "old"});
  EXPECT_TRUE(
      throws([&] { table.add({OpCode{7}, "new"}); }, {"op code 7 (new) clashes with that of old"}));
}

}  // namespace
}  // namespace starling::codes_test
