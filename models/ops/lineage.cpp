#include "models/ops/lineage.h"

#include <algorithm>
#include <cmath>

#include "models/spec/layout.h"

namespace starling {
namespace {

using enum Lineage::Kind;

/// The terms of a sum that play one part in it.
struct TermGroup {
  double weight = 0;
  std::uint32_t age = 0;

  void add(double more, const Lineage& term) {
    weight += more;
    age = std::max(age, term.age);
  }
};

/// What turns a change's statistics into the way that a model's should go.
double unit_of(Lineage::Kind kind) { return kind == kGradient ? -kStatisticsRate : 1; }

class LineageSum {
 public:
  LineageSum(std::span<const double> coefficients, std::span<const Lineage> terms)
      : coefficients_(coefficients), terms_(terms) {
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const Lineage& term = terms[i];
      if (weight_of(i) == 0) continue;
      if (term.is_change()) {
        newest_start_ = std::max(newest_start_, term.start_age);
        has_gradient_ = has_gradient_ || term.kind == kGradient;
        continue;
      }
      (weight_of(i) > 0 ? added_ : subtracted_).add(std::abs(weight_of(i)), term);
      has_unknown_ = has_unknown_ || term.kind == kUnknown;
      steps_by_hand_ = std::max(steps_by_hand_, term.steps_by_hand);
    }
    for (std::size_t i = 0; i < terms.size(); ++i) {
      if (!is_newest_change(i)) continue;
      changes_.add(std::abs(weight_of(i)), terms[i]);
      change_kind_ = std::max(change_kind_, terms[i].kind);
    }
  }

  Lineage result(std::span<double> statistics) const {
    std::ranges::fill(statistics, 0);
    const double models = added_.weight + subtracted_.weight;
    if (models == 0) return sum_of_changes(statistics, unit_of(change_kind_));
    constexpr double kRounding = 1e-9;
    const bool cancels = std::abs(added_.weight - subtracted_.weight) <= kRounding * models;
    return cancels && !has_unknown_ ? difference(statistics) : model(statistics);
  }

 private:
  double weight_of(std::size_t term) const { return coefficients_[term] * terms_[term].weight; }
  bool is_newest_change(std::size_t term) const {
    return weight_of(term) != 0 && terms_[term].is_change() &&
           terms_[term].start_age == newest_start_;
  }
  bool is_subtracted_newer() const {
    return added_.weight == 0 || (subtracted_.weight > 0 && subtracted_.age > added_.age);
  }

  /// Gives the mean of the models on one side of the sum, times `factor`.
  void take_models(std::span<double> statistics, bool subtracted, double factor) const {
    for (std::size_t i = 0; i < statistics.size(); ++i) {
      if (terms_[i].is_change() || weight_of(i) == 0 || (weight_of(i) < 0) != subtracted) continue;
      statistics[i] = factor * std::abs(weight_of(i)) / (subtracted ? subtracted_ : added_).weight;
    }
  }

  Lineage sum_of_changes(std::span<double> statistics, double unit) const {
    for (std::size_t i = 0; i < statistics.size(); ++i) {
      if (is_newest_change(i))
        statistics[i] = unit_of(terms_[i].kind) / unit * std::abs(weight_of(i)) / changes_.weight;
    }
    return {changes_.weight, changes_.age, newest_start_, 0, change_kind_};
  }

  Lineage difference(std::span<double> statistics) const {
    const auto [start, end] = std::minmax(added_.age, subtracted_.age);
    if (start == end || (changes_.weight > 0 && newest_start_ >= start))
      return sum_of_changes(statistics, unit_of(change_kind_));
    take_models(statistics, is_subtracted_newer(), 1);
    take_models(statistics, !is_subtracted_newer(), -1);
    return {added_.weight, end, start, 0, kChange};
  }

  Lineage model(std::span<double> statistics) const {
    take_models(statistics, is_subtracted_newer(), 1);
    Lineage sum{added_.weight - subtracted_.weight, std::max(added_.age, subtracted_.age), 0,
                steps_by_hand_ + (has_gradient_ ? 1U : 0U), has_unknown_ ? kUnknown : kModel};
    if (has_unknown_ && sum.weight <= 0) sum.weight = 1;
    if (changes_.weight == 0 || newest_start_ < sum.age) return sum;
    sum.age = sum_of_changes(statistics, 1).age;
    return sum;
  }

  std::span<const double> coefficients_;
  std::span<const Lineage> terms_;
  TermGroup added_, subtracted_, changes_;
  std::uint32_t newest_start_ = 0;
  std::uint32_t steps_by_hand_ = 0;
  Lineage::Kind change_kind_ = kChange;
  bool has_gradient_ = false;
  bool has_unknown_ = false;
};

}  // namespace

double Lineage::share_of(const Lineage& change) const {
  return change.is_change() && change.weight != 0 && change.start_age >= age ? unit_of(change.kind)
                                                                             : 0;
}

Lineage lineage_of_sum(std::span<const double> coefficients, std::span<const Lineage> terms,
                       std::span<double> statistics) {
  // The commonest sum by far is a mean of two whole models.
  if (statistics.empty() && terms.size() == 2 && terms[0].kind == kModel &&
      terms[1].kind == kModel) {
    const double first = coefficients[0] * terms[0].weight;
    const double second = coefficients[1] * terms[1].weight;
    if (first > 0 && second > 0)
      return {first + second, std::max(terms[0].age, terms[1].age), 0,
              std::max(terms[0].steps_by_hand, terms[1].steps_by_hand)};
  }
  return LineageSum(coefficients, terms).result(statistics);
}

}  // namespace starling
