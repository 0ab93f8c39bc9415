// A codec: eight bits for each number, with a scale for each block, and rounding without bias.
#include <cmath>

#include "experiments/plugin.h"

using namespace starling;

namespace {

std::int64_t payload_bytes(std::int64_t count, const Encoding& encoding) {
  return count + (4 * ((count + encoding.detail - 1) / encoding.detail));
}

std::string encode_blocks(std::span<const double> numbers, const Encoding& encoding,
                          Random random) {
  std::string payload;
  while (!numbers.empty()) {
    const auto block = numbers.first(std::min<std::size_t>(numbers.size(), encoding.detail));
    double largest = 0;
    for (const double number : block) largest = std::max(largest, std::abs(number));
    const auto step = static_cast<float>(largest / 127);
    payload.append(reinterpret_cast<const char*>(&step), sizeof step);
    for (const double number : block) {
      const double level = step > 0 ? std::floor((number / step) + random.uniform()) : 0;
      payload += static_cast<char>(static_cast<std::int8_t>(std::clamp(level, -127.0, 127.0)));
    }
    numbers = numbers.subspan(block.size());
  }
  return payload;
}

void decode_blocks(std::string_view payload, const Encoding& encoding, std::span<double> numbers) {
  float step = 0;
  for (std::size_t place = 0; place < numbers.size(); ++place) {
    if (place % encoding.detail == 0)
      payload.remove_prefix(payload.copy(reinterpret_cast<char*>(&step), sizeof step));
    numbers[place] = static_cast<double>(step) * static_cast<std::int8_t>(payload.front());
    payload.remove_prefix(1);
  }
}

}  // namespace

void add_block_int8(Catalog& catalog) {
  add_codec(
      catalog.codecs,
      {.name = "block-int8",
       .summary = "Eight bits for each number, with a scale for each block.",
       .parameters = {{"block", Type::kInteger, "64", "Numbers that share a scale.", kCount}}},
      {.payload_bytes = payload_bytes,
       .encode = encode_blocks,
       .decode = decode_blocks,
       .has_detail = true},
      [](const Settings& settings) {
        return Compression{{.bits = 8, .detail = settings.integer("block")}};
      });
}

STARLING_PLUGIN(add_block_int8)
