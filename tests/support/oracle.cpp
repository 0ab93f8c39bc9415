#include "tests/support/oracle.h"

#include <algorithm>
#include <cmath>

namespace starling::oracle {
namespace {

bool is_alive(const Network& network, std::size_t level, int unit) {
  if (network.alive.empty() || level == 0 || level + 1 == network.widths.size()) return true;
  return std::ranges::count(network.alive[level - 1], unit) > 0;
}

struct Pass {
  std::vector<Vector> values;  ///< What each level passes on; the last is the softmax.
  std::vector<std::vector<bool>> active;
};

void round_from_zero(Vector& values, int bits) {
  const double top = std::ranges::max(values);
  const double gaps = std::pow(2, bits) - 1;
  for (double& value : values)
    value = top > 0 ? std::floor((value / top * gaps) + 0.5) * top / gaps : 0;
}

/// Each level's values are those of all examples, one after another.
Pass forward(const Network& network, const Vector& weights, const Split& data,
             const ExampleIds& examples) {
  Pass pass{.values = {{}}, .active = {{}}};
  for (const std::size_t example : examples) {
    const auto row = data.numbers.subspan(example * network.widths[0], network.widths[0]);
    pass.values[0].insert(pass.values[0].end(), row.begin(), row.end());
  }
  std::size_t start = 0;
  for (std::size_t level = 1; level < network.widths.size(); ++level) {
    const std::size_t in = network.widths[level - 1];
    const std::size_t out = network.widths[level];
    const bool hidden = level + 1 < network.widths.size();
    Vector values;
    std::vector<bool>& active = pass.active.emplace_back();
    for (std::size_t k = 0; k < examples.size() * out; ++k) {
      double sum = weights[start + (in * out) + (k % out)];
      for (std::size_t i = 0; i < in; ++i) {
        sum += weights[start + (k % out * in) + i] * pass.values.back()[(k / out * in) + i];
      }
      active.push_back(sum > 0 && is_alive(network, level, static_cast<int>(k % out)));
      values.push_back(hidden && !active.back() ? 0 : sum);
    }
    if (hidden && network.activation_bits > 0) round_from_zero(values, network.activation_bits);
    pass.values.push_back(values);
    start += (in + 1) * out;
  }
  const std::size_t classes = network.widths.back();
  for (std::size_t n = 0; n < examples.size(); ++n) {
    const auto row = std::span(pass.values.back()).subspan(n * classes, classes);
    double total = 0;
    for (double& value : row) total += value = std::exp(value);
    for (double& value : row) value /= total;
  }
  return pass;
}

}  // namespace

Vector mix(double a, const Vector& x, double b, const Vector& y) {
  Vector sum(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) sum[i] = (a * x[i]) + (b * y.at(i));
  return sum;
}

Vector Network::mask() const {
  Vector mask;
  for (std::size_t level = 1; level < widths.size(); ++level) {
    for (int to = 0; to < widths[level]; ++to) {
      for (int from = 0; from < widths[level - 1]; ++from) {
        mask.push_back(is_alive(*this, level, to) && is_alive(*this, level - 1, from) ? 1 : 0);
      }
    }
    for (int to = 0; to < widths[level]; ++to) mask.push_back(is_alive(*this, level, to) ? 1 : 0);
  }
  return mask;
}

double Network::loss(const Vector& weights, const Split& data, const ExampleIds& examples) const {
  const Vector chances = forward(*this, weights, data, examples).values.back();
  double sum = 0;
  for (std::size_t n = 0; n < examples.size(); ++n) {
    sum -= std::log(chances[(n * widths.back()) + data.labels[examples[n]]]);
  }
  return sum / static_cast<double>(examples.size());
}

Vector Network::gradient(const Vector& weights, const Split& data, const ExampleIds& examples,
                         double l2) const {
  const Pass pass = forward(*this, weights, data, examples);
  Vector error = pass.values.back();
  for (std::size_t n = 0; n < examples.size(); ++n)
    error[(n * widths.back()) + data.labels[examples[n]]] -= 1;
  Vector sum(weights.size());
  std::size_t start = weights.size();
  for (std::size_t level = widths.size() - 1; level > 0; --level) {
    const std::size_t in = widths[level - 1];
    const std::size_t out = widths[level];
    start -= (in + 1) * out;
    Vector earlier(examples.size() * in);
    for (std::size_t k = 0; k < error.size(); ++k) {
      sum[start + (in * out) + (k % out)] += error[k];
      for (std::size_t i = 0; i < in; ++i) {
        const std::size_t weight = start + (k % out * in) + i;
        const std::size_t input = (k / out * in) + i;
        sum[weight] += error[k] * pass.values[level - 1][input];
        if (level > 1 && pass.active[level - 1][input])
          earlier[input] += error[k] * weights[weight];
      }
    }
    error = earlier;
  }
  Vector gradient = mix(1 / static_cast<double>(examples.size()), sum, l2, weights);
  std::ranges::transform(gradient, mask(), gradient.begin(), std::multiplies());
  return gradient;
}

Vector quantize(const Vector& numbers, int bits, const Vector& mask) {
  double top = 0;
  for (std::size_t i = 0; i < numbers.size(); ++i)
    top = std::max(top, std::abs(numbers[i] * mask[i]));
  if (bits == 64 || top == 0) return numbers;
  const double gaps = std::pow(2, bits) - 1;
  Vector rounded = numbers;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const double level = std::floor(((numbers[i] + top) / (2 * top) * gaps) + 0.5);
    rounded[i] = mask[i] * (-top + (level * 2 * top / gaps));
  }
  return rounded;
}

Vector Adam::step(const Vector& gradient) {
  mean.resize(gradient.size());
  square.resize(gradient.size());
  ++steps;
  Vector change(gradient.size());
  for (std::size_t i = 0; i < gradient.size(); ++i) {
    mean[i] = (0.9 * mean[i]) + (0.1 * gradient[i]);
    square[i] = (0.999 * square[i]) + (0.001 * gradient[i] * gradient[i]);
    change[i] = -lr * mean[i] / (1 - std::pow(0.9, steps)) /
                (std::sqrt(square[i] / (1 - std::pow(0.999, steps))) + 1e-8);
  }
  return change;
}

}  // namespace starling::oracle
