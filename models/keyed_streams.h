#pragma once

#include <algorithm>
#include <cstdint>

#include "sim/base/random.h"

// The random numbers of training depend on nothing but a key, a stream and a place in that stream.
// So they are the same on every device, in every batch, and on the tuned kernels.

namespace starling {

/// The state from which SplitMix64 makes the number at that place.
constexpr std::uint64_t keyed_state(std::int64_t key, std::int64_t stream, std::int64_t place) {
  return static_cast<RandomKey>(key) + subkey(0, stream) +
         (static_cast<std::uint64_t>(place) * detail::kGoldenGamma);
}

/// In [0, 1), with 24 bits.
constexpr double keyed_uniform(std::int64_t key, std::int64_t stream, std::int64_t place) {
  return static_cast<double>(detail::scramble(keyed_state(key, stream, place)) >> 40U) * 0x1p-24;
}

/// The stream of a graph's node for one piece of a minibatch; see examples_in_a_piece().
constexpr std::int64_t stream_of_node(std::int64_t piece, std::int64_t node_stream) {
  return static_cast<std::int64_t>(subkey(piece, node_stream));
}

enum class ImageDraw : std::uint8_t { kRow, kColumn, kFlip };

/// For the `example`th of a minibatch of `length`. A piece's stream gives each of its examples a
/// row, then each a column, then each a flip.
constexpr double augmentation_draw(std::int64_t key, ImageDraw purpose, std::int64_t example,
                                   std::int64_t length, std::int64_t piece_length) {
  const std::int64_t piece = example / piece_length;
  const std::int64_t in_piece = std::min(piece_length, length - (piece * piece_length));
  return keyed_uniform(key, piece,
                       (static_cast<int>(purpose) * in_piece) + (example % piece_length));
}

}  // namespace starling
