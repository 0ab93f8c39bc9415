#include "models/backend/cpu/tuned_loss.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace starling {

template <class T>
T* TunedLoss<T>::exponentiate(const T* logits, std::int64_t rows) {
  T* lowered = with_room(lowered_logits_, rows * width_);
  for (const T* row = logits; row < logits + (rows * width_); row += width_, lowered += width_) {
    T top = row[0];
    for (std::int64_t c = 1; c < width_; ++c) top = row[c] > top ? row[c] : top;
    for (std::int64_t c = 0; c < width_; ++c) lowered[c] = row[c] - top;
  }
  kernels_->exponentials(lowered_logits_.data(), rows * width_, with_room(errors_, rows * width_));
  return errors_.data();
}

template <class T>
const T* TunedLoss<T>::errors(const T* outputs, std::span<const ExampleId> examples,
                              bool flip_labels) {
  const std::int64_t rows = std::ssize(examples);
  if (task_ == TaskKind::kClassification) {
    T* row = exponentiate(outputs, rows);
    for (const ExampleId example : examples) {
      const T total = std::accumulate(row, row + width_, T{0});
      for (T& share : std::span(row, width_)) share /= total;
      row[label_of(example, flip_labels)] -= 1;
      row += width_;
    }
    return errors_.data();
  }
  T* error = with_room(errors_, rows * width_);
  for (const ExampleId example : examples) {
    for (const T target : std::span(&split_->targets[example * width_], width_)) {
      const T output = *outputs++;
      const T slope = task_ == TaskKind::kRegression ? 2 * (output - target)
                                                     : (1 / (1 + std::exp(-output))) - target;
      *error++ = slope / static_cast<T>(width_);
    }
  }
  return errors_.data();
}

template <class T>
void TunedLoss<T>::add_predictions(const T* outputs, std::span<const ExampleId> examples,
                                   bool flip_labels, Predictions& predictions) {
  if (task_ == TaskKind::kClassification) {
    const T* powers = exponentiate(outputs, std::ssize(examples));
    const T* lowered = lowered_logits_.data();
    for (const ExampleId example : examples) {
      predictions.labels.push_back(std::max_element(outputs, outputs + width_) - outputs);
      const T total = std::accumulate(powers, powers + width_, T{0});
      predictions.losses.push_back(std::log(total) - lowered[label_of(example, flip_labels)]);
      if (width_ == 2) predictions.outputs.push_back(outputs[1] - outputs[0]);
      outputs += width_;
      lowered += width_;
      powers += width_;
    }
    return;
  }
  for (const ExampleId example : examples) {
    double total = 0;
    for (const double target : std::span(&split_->targets[example * width_], width_)) {
      const double output = predictions.outputs.emplace_back(*outputs++);
      total += task_ == TaskKind::kRegression ? (output - target) * (output - target)
                                              : std::max(output, 0.0) - (output * target) +
                                                    std::log1p(std::exp(-std::abs(output)));
    }
    predictions.losses.push_back(total / static_cast<double>(width_));
  }
}

template class TunedLoss<float>;
template class TunedLoss<double>;

}  // namespace starling
