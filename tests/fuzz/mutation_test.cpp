#include <gtest/gtest.h>

#include "sim/base/errors.h"
#include "sim/base/random.h"
#include "tests/fuzz/parsers.h"

namespace starling::mutation_test {
namespace {

std::string mutated(std::string bytes, Random& random) {
  const std::vector<std::string> splices{"\"",    "\n",
                                         ",",     "-",
                                         " ",     "9999999999",
                                         "1e400", "\xFF\xFF\xFF\x7F",
                                         "[",     std::string(1, '\0')};
  for (std::int64_t edits = 1 + random.below(3); edits > 0 && !bytes.empty(); --edits) {
    const std::int64_t at = random.below(std::ssize(bytes));
    const std::string& splice = splices[random.below(std::ssize(splices))];
    switch (random.below(5)) {
      case 0:
        bytes.resize(at);
        break;
      case 1:
        bytes.erase(at, random.below(9));
        break;
      case 2:
        bytes.insert(at, splice);
        break;
      case 3:
        bytes.replace(at, splice.size(), splice);
        break;
      default:
        bytes[at] = static_cast<char>(random.below(256));
    }
  }
  return bytes;
}

TEST(Parsers, AcceptTheirSamplesAndRefuseDamageOnlyWithAnInputError) {
  for (const auto& [name, parser] : parsers()) {
    EXPECT_NO_THROW(parser.parse(parser.sample)) << name;
    int refused = 0;
    for (int seed = 0; seed < 1500; ++seed) {
      Random random(random_key(seed, name));
      try {
        parser.parse(mutated(parser.sample, random));
      } catch (const InputError&) {
        ++refused;
      } catch (const std::exception& error) {
        FAIL() << name << ", seed " << seed << ": " << error.what();
      }
    }
    EXPECT_GT(refused, 100) << name;
  }
}

}  // namespace
}  // namespace starling::mutation_test
