#include "models/backend/cpu/input_rows.h"

#include <algorithm>

#include "models/keyed_streams.h"
#include "sim/base/prefetch.h"

namespace starling {

template <class T>
void InputRows<T>::shift_and_mirror(const Minibatch& batch, std::int64_t example, const T* image,
                                    T* row) const {
  const auto [crop, flip] = data_->augmentation;
  const auto draw = [&](ImageDraw purpose) {
    return static_cast<T>(augmentation_draw(batch.key, purpose, example, std::ssize(batch.examples),
                                            batch.piece_length));
  };
  const auto places = static_cast<T>((2 * crop) + 1);
  const int down = static_cast<int>(draw(ImageDraw::kRow) * places) - crop;
  const int right = static_cast<int>(draw(ImageDraw::kColumn) * places) - crop;
  const bool is_mirrored = flip && draw(ImageDraw::kFlip) < T{0.5};
  const auto [channels, height, width] = data_->shape;
  const int first = std::clamp(-right, 0, width);
  const int end = std::clamp(width - right, 0, width);
  std::fill_n(row, data_->shape.numbers(), 0);
  for (std::int64_t channel = 0; channel < channels && first < end; ++channel) {
    for (std::int64_t y = std::max(-down, 0); y < std::min(height, height - down); ++y) {
      T* line = row + (((channel * height) + y) * width);
      const T* source = image + (((channel * height) + y + down) * width) + right;
      if (is_mirrored) {
        std::reverse_copy(source + first, source + end, line + width - end);
      } else {
        std::copy(source + first, source + end, line + first);
      }
    }
  }
}

template <class T>
void InputRows<T>::normalize(T* row) const {
  const Normalization& normal = split_->normalization;
  for (std::int64_t run = 0; run < data_->shape.numbers() / normal.run; ++run) {
    const auto mean = static_cast<T>(normal.mean[run % std::ssize(normal.mean)]);
    const auto deviation = static_cast<T>(normal.deviation[run % std::ssize(normal.mean)]);
    for (T& number : std::span(row + (run * normal.run), normal.run))
      number = (number - mean) / deviation;
  }
}

template <class T>
void InputRows<T>::read(const Minibatch& batch, std::int64_t first, std::int64_t count,
                        bool is_training, T* row) {
  constexpr std::int64_t kFetchedAhead = 3;
  const std::int64_t features = data_->shape.numbers();
  const std::span<const ExampleId> examples = batch.examples.subspan(first, count);
  const bool is_changed = is_training && (data_->augmentation.crop > 0 || data_->augmentation.flip);
  for (std::int64_t i = 0; i < count; ++i, row += features) {
    T* image = is_changed ? with_room(image_, features) : row;
    if (split_->pixels.empty()) {
      std::copy_n(&split_->numbers[split_->windows.first_number(examples[i], features)], features,
                  image);
    } else {
      // Examples lie far apart, so each would wait for memory. Even those that the last step
      // fetched have left the nearer caches since.
      for (std::int64_t ahead = i == 0 ? 0 : i + kFetchedAhead;
           ahead <= i + kFetchedAhead && ahead < count; ++ahead)
        prefetch(&split_->pixels[examples[ahead] * features], features);
      kernels_->scale_pixels(&split_->pixels[examples[i] * features], features, image);
    }
    if (is_changed) shift_and_mirror(batch, first + i, image, row);
    if (!split_->normalization.mean.empty()) normalize(row);
  }
}

template class InputRows<float>;
template class InputRows<double>;

}  // namespace starling
