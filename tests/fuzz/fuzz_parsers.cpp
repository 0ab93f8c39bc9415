// A libFuzzer target for all the parsers: an input's first byte picks one. See tools/fuzz.
#include <cstdint>
#include <cstdlib>
#include <iterator>

#include "sim/base/errors.h"
#include "sim/base/log.h"
#include "sim/io/files.h"
#include "tests/fuzz/parsers.h"

/// Writes each parser's sample into the corpus, which is the last argument.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  starling::quieten_log();
  char index = 0;
  for (const auto& [name, parser] : starling::parsers())
    starling::write_whole(std::string((*arguments)[*count - 1]) + "/" + name,
                          index++ + parser.sample);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0 || data[0] >= starling::parsers().size()) return -1;
  try {
    std::next(starling::parsers().begin(), data[0])->second.parse({data + 1, data + size});
  } catch (const starling::InputError&) {
    return 0;
  }
  return 0;
}
