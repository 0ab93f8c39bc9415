#pragma once

#include <boost/align/aligned_allocator.hpp>
#include <limits>
#include <span>
#include <vector>

#include "models/backend/cpu/kernels.h"
#include "models/keyed_streams.h"
#include "models/program/chain.h"

namespace starling {

template <class T>
using AlignedVector = std::vector<T, boost::alignment::aligned_allocator<T, 64>>;

template <class T>
T* with_room(AlignedVector<T>& buffer, std::int64_t count) {
  if (std::ssize(buffer) < count) buffer.resize(count);
  return buffer.data();
}

/// Where the random numbers of some consecutive examples of a minibatch come from.
struct ExampleDraws {
  std::int64_t key = 0;
  std::int64_t piece_length = std::numeric_limits<int>::max();  ///< See examples_in_a_piece().
  std::int64_t first_example = 0;
};

/// What the layers of a chain need to know of one forward pass, and of the backward one after it.
template <class T>
struct ChainPass {
  const T* weights = nullptr;           ///< The model's vector.
  std::span<const void* const> frozen;  ///< The numbers of its other tensors, by value.
  std::int64_t rows = 0;                ///< One for each example.
  bool is_training = false;
  ExampleDraws draws;
  /// Gets the entries of running statistics in the forward pass. Only a batch norm needs it.
  T* gradient = nullptr;
  /// Images are laid out for this many examples, if that is more. A batch norm that learns needs 0.
  std::int64_t group = 0;
  /// If set, the first layer reads these images in place of its input; see PixelLayer.
  const std::uint8_t* const* pixels = nullptr;
  Lookahead* lookahead = nullptr;

  /// Null if the layer has no such tensor.
  const T* numbers(const ChainTensor& tensor) const {
    if (tensor.is_trained()) return weights + tensor.offset;
    return tensor.exists() ? static_cast<const T*>(frozen[tensor.value]) : nullptr;
  }

  /// What a dropout layer multiplies by, with a row for each example.
  void draw_dropout(const CpuKernels<T>& kernels, const ChainLayer& layer, T* factors) const {
    const std::int64_t units = layer.input.numbers();
    for (std::int64_t row = 0; row < rows;) {
      const std::int64_t example = draws.first_example + row;
      const std::int64_t place = example % draws.piece_length;
      const std::int64_t count = std::min(rows - row, draws.piece_length - place);
      const std::int64_t stream = stream_of_node(example / draws.piece_length, layer.stream);
      kernels.dropout_factors(keyed_state(draws.key, stream, place * units), layer.rate,
                              count * units, factors + (row * units));
      row += count;
    }
  }
};

}  // namespace starling
