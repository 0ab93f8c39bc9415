#pragma once

#include <cmath>

#include "models/backend/cpu/chain_pass.h"

namespace starling {

/// One channel of a batch norm, in one pass. It turns x into scale x + shift.
template <class T>
class ChannelNorm {
 public:
  /// One value has no variance, so a lone example is normalized as in evaluation.
  static bool learns(const ChainLayer& layer, const ChainPass<T>& pass) {
    return pass.is_training && layer.statistics_gain > 0 && pass.rows * layer.input.positions() > 1;
  }

  ChannelNorm() = default;
  /// `measure()` gives the channel's moments in this batch, and is called only if the layer learns.
  template <class Measure>
  ChannelNorm(const ChainLayer& layer, const ChainPass<T>& pass, std::int64_t channel,
              const Measure& measure) {
    const Moments<T> running{pass.numbers(layer.mean)[channel],
                             pass.numbers(layer.variance)[channel]};
    Moments<T> used{running.mean, std::max<T>(running.variance, 0)};
    T unbiased = used.variance;
    if (learns(layer, pass)) {
      count_ = static_cast<T>(pass.rows * layer.input.positions());
      used = measure();
      unbiased = used.variance * count_ / (count_ - 1);
    }
    if (pass.is_training && layer.statistics_gain > 0) {
      const auto gain = static_cast<T>(layer.statistics_gain);
      pass.gradient[layer.mean.offset + channel] = gain * (running.mean - used.mean);
      pass.gradient[layer.variance.offset + channel] = gain * (running.variance - unbiased);
    }
    mean = used.mean;
    inverse_deviation_ = 1 / std::sqrt(used.variance + static_cast<T>(layer.epsilon));
    scale = inverse_deviation_ * (layer.weight.exists() ? pass.numbers(layer.weight)[channel] : 1);
    shift = (layer.bias.exists() ? pass.numbers(layer.bias)[channel] : 0) - (mean * scale);
  }

  // With e the error of the output, that of x is scale e + slope x + intercept. The last two terms
  // are the way through the batch's statistics. `sums` are taken about the mean.

  T slope(const ErrorSums<T>& sums) const {
    return count_ == 0 ? 0 : -scale * inverse_deviation_ * weight_gradient(sums) / count_;
  }
  T intercept(const ErrorSums<T>& sums) const {
    return count_ == 0 ? 0 : (-scale * sums.plain / count_) - (slope(sums) * mean);
  }
  T weight_gradient(const ErrorSums<T>& sums) const { return sums.weighted * inverse_deviation_; }
  /// Of the errors of x. It is zero where the batch's mean is taken off.
  T summed_error(T plain) const { return count_ == 0 ? scale * plain : 0; }

  T scale = 1, shift = 0, mean = 0;

 private:
  T inverse_deviation_ = 1;
  T count_ = 0;  ///< Of the values that gave its statistics; 0 for running ones.
};

}  // namespace starling
