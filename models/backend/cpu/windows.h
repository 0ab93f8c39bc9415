#pragma once

#include <algorithm>

#include "models/program/chain.h"

// What a layer's windows do to one image that is stored pixel by pixel, with its channels last.

namespace starling {

/// Calls `visit(in_image, in_patches, count)` for each run of numbers that a line of a window
/// covers. The patches have a row for each window, and their padding is in no run.
template <class Visit>
void for_each_window_line(const ChainLayer& layer, const Visit& visit) {
  const auto [height, width, stride, padding] = layer.window;
  const std::int64_t channels = layer.input.channels;
  std::int64_t patch = 0;
  for (int row = 0; row < layer.output.height; ++row) {
    const int top = (row * stride) - padding;
    const int first_line = std::max(0, -top);
    const int end_line = std::min(height, layer.input.height - top);
    for (int column = 0; column < layer.output.width;
         ++column, patch += channels * height * width) {
      const int left = (column * stride) - padding;
      const int first = std::max(0, -left);
      const int count = std::min(width, layer.input.width - left) - first;
      for (int line = first_line; count > 0 && line < end_line; ++line) {
        visit((((top + line) * layer.input.width) + left + first) * channels,
              patch + (((line * width) + first) * channels), count * channels);
      }
    }
  }
}

/// The padding of the patches is left as it is.
template <class T>
void cut_patches(const ChainLayer& layer, const T* __restrict image, T* __restrict patches) {
  for_each_window_line(layer, [=](std::int64_t from, std::int64_t to, std::int64_t count) {
    // Short runs are the rule, and copies of a known length need no call.
    constexpr std::int64_t kBlock = 4;
    std::int64_t done = 0;
    for (; done + kBlock <= count; done += kBlock)
      std::copy_n(image + from + done, kBlock, patches + to + done);
    for (; done < count; ++done) patches[to + done] = image[from + done];
  });
}

template <class T>
void add_patches(const ChainLayer& layer, const T* __restrict patches, T* __restrict image) {
  for_each_window_line(layer, [=](std::int64_t to, std::int64_t from, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) image[to + i] += patches[from + i];
  });
}

/// Calls `visit(in_output, in_image, place)` for each pixel of each window of a pooling, where
/// `place` counts the pixels of one window.
template <class Visit>
void for_each_pooled_pixel(const ChainLayer& layer, const Visit& visit) {
  const std::int64_t channels = layer.input.channels;
  const Window& window = layer.window;
  std::int64_t out = 0;
  for (int row = 0; row < layer.output.height; ++row) {
    for (int column = 0; column < layer.output.width; ++column, out += channels) {
      for (int y = 0, place = 0; y < window.height; ++y) {
        const int start =
            (((row * window.stride) + y) * layer.input.width) + (column * window.stride);
        for (int x = 0; x < window.width; ++x) visit(out, (start + x) * channels, place++);
      }
    }
  }
}

/// `winners` gets the place in its window of each largest number, the first of equals.
template <class T>
void pool_largest(const ChainLayer& layer, const T* image, T* output, T* winners) {
  const int channels = layer.input.channels;
  for_each_pooled_pixel(layer, [=](std::int64_t out, std::int64_t in, int place) {
    const T* __restrict pixel = image + in;
    T* __restrict largest = output + out;
    T* __restrict winner = winners + out;
    if (place == 0) {
      std::copy_n(pixel, channels, largest);
      std::fill_n(winner, channels, 0);
      return;
    }
    // Every store is unconditional, so that the loop has no branch and fills vectors.
    for (int channel = 0; channel < channels; ++channel) {
      const T claim = pixel[channel] > largest[channel] ? static_cast<T>(place) : 0;
      winner[channel] = std::max(claim, winner[channel]);
    }
    for (int channel = 0; channel < channels; ++channel)
      largest[channel] = std::max(pixel[channel], largest[channel]);
  });
}

template <class T>
void add_errors_of_largest(const ChainLayer& layer, const T* errors, const T* winners, T* image) {
  const int channels = layer.input.channels;
  for_each_pooled_pixel(layer, [=](std::int64_t out, std::int64_t in, int place) {
    T* __restrict pixel = image + in;
    for (int channel = 0; channel < channels; ++channel) {
      const T error = errors[out + channel];
      pixel[channel] += winners[out + channel] == static_cast<T>(place) ? error : 0;
    }
  });
}

/// Adds each window's mean to the output or, `is_backward`, each output's error to its window.
template <class T>
void add_window_means(const ChainLayer& layer, const T* from, T* to, bool is_backward) {
  const T share = T{1} / static_cast<T>(layer.window.height * layer.window.width);
  for_each_pooled_pixel(layer, [&](std::int64_t out, std::int64_t in, int /*place*/) {
    for (int channel = 0; channel < layer.input.channels; ++channel)
      to[(is_backward ? in : out) + channel] += share * from[(is_backward ? out : in) + channel];
  });
}

}  // namespace starling
