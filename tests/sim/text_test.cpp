#include <gtest/gtest.h>

#include "sim/io/strings.h"

namespace starling::text_test {
namespace {

TEST(Text, ComposesAccentsAndLeavesOtherBytes) {
  EXPECT_EQ(composed_form("Zoe\u0308"), "Zo\u00EB");
  EXPECT_EQ(composed_form("Zo\u00EB"), "Zo\u00EB");
  EXPECT_EQ(composed_form("Zo\xEB \xFF"), "Zo\xEB \xFF");
  EXPECT_EQ(composed_form(""), "");
}

}  // namespace
}  // namespace starling::text_test
