#include "models/data/splits/set_aside.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>

namespace starling {
namespace {

std::int64_t share_of(const ExampleIds& examples, double share) {
  return std::min<std::int64_t>(std::llround(share * static_cast<double>(examples.size())),
                                std::max<std::int64_t>(std::ssize(examples) - 1, 0));
}

/// Windows cannot change sides, so a copy of one that is held out is dropped.
void drop_copied_windows(const Kinship& kin, const ExampleIds& windows, Sides& sides) {
  std::vector<bool> is_held(sides.size());
  for (const ExampleId window : on_side(sides, Side::kHeldOut, windows))
    is_held[kin.first_copy[window]] = true;
  const auto is_copy = [&](ExampleId window) { return is_held[kin.first_copy[window]]; };
  const ExampleIds trained = on_side(sides, Side::kTrain, windows);
  // If all of it comes again, the signal is periodic, and that is what there is to learn.
  if (std::ranges::all_of(trained, is_copy)) return;
  for (const ExampleId window : trained) {
    if (is_copy(window)) sides[window] = Side::kGap;
  }
}

Sides hold_out_by_time(const Kinship& kin, const std::vector<ExampleIds>& lists, double share) {
  Sides sides(kin.first_copy.size(), Side::kTrain);
  std::vector<bool> is_listed(sides.size());
  ExampleIds listed;
  for (const ExampleIds& list : lists) listed.insert(listed.end(), list.begin(), list.end());
  for (const ExampleId window : listed) is_listed[window] = true;
  for (ExampleIds stream : kin.streams) {
    std::erase_if(stream, [&](ExampleId window) { return !is_listed[window]; });
    const std::int64_t held = share_of(stream, share);
    if (held == 0) continue;
    const std::int64_t first = std::ssize(stream) - held;
    for (auto at = std::max<std::int64_t>(first - kin.overlap, 0); at < std::ssize(stream); ++at)
      sides[stream[at]] = at < first ? Side::kGap : Side::kHeldOut;
  }
  drop_copied_windows(kin, listed, sides);
  return sides;
}

}  // namespace

HoldOut::HoldOut(const Kinship& kin, double share)
    : kin_(&kin), share_(share), decided_(kin.first_copy.size()) {}

void HoldOut::draw(const ExampleIds& ranked) {
  std::unordered_map<ExampleId, std::int64_t> copies;
  std::int64_t held = 0;
  for (const ExampleId example : ranked) {
    const ExampleId first = kin_->first_copy[example];
    ++copies[first];
    held += decided_[first] == Side::kHeldOut ? 1 : 0;
  }
  const std::int64_t wanted = share_of(ranked, share_);
  for (const ExampleId example : std::views::reverse(ranked)) {
    const ExampleId first = kin_->first_copy[example];
    if (decided_[first]) continue;
    const bool is_held = held < wanted && held + copies[first] < std::ssize(ranked);
    decided_[first] = is_held ? Side::kHeldOut : Side::kTrain;
    if (is_held) held += copies[first];
  }
}

ExampleIds HoldOut::undecided(ExampleIds examples) const {
  std::erase_if(examples,
                [&](ExampleId example) { return decided_[kin_->first_copy[example]].has_value(); });
  return examples;
}

Sides HoldOut::sides() const {
  Sides sides;
  for (const ExampleId first : kin_->first_copy)
    sides.push_back(decided_[first].value_or(Side::kTrain));
  return sides;
}

Sides hold_out(const Kinship& kin, const std::vector<ExampleIds>& ranked, double share) {
  if (!kin.streams.empty()) return hold_out_by_time(kin, ranked, share);
  HoldOut held(kin, share);
  for (ExampleIds list : ranked) {
    // A row must not be drawn more often for having more copies, so its first one ranks it.
    std::ranges::stable_partition(
        list, [&](ExampleId example) { return kin.first_copy[example] != example; });
    held.draw(list);
  }
  return held.sides();
}

ExampleIds on_side(const Sides& sides, Side side, ExampleIds examples) {
  std::erase_if(examples, [&](ExampleId example) { return sides[example] != side; });
  return examples;
}

}  // namespace starling
