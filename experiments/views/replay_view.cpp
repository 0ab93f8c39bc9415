#include "experiments/views/run_view.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "experiments/views/replay.h"
#include "sim/base/random.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr ReplayLimits kStoredLimits;

/// Rounding up shows nothing before it has happened.
std::int64_t replay_ms(Time time) { return (time + kMillisecond - 1) / kMillisecond; }

/// Where few devices are evaluated they are the point of the run, so they come first.
std::vector<DeviceId> devices_to_replay(const Plan& plan) {
  const int count = plan.world.devices->count();
  std::vector<DeviceId> shown;
  const bool has_few_evaluated = std::ssize(plan.evaluation.evaluated) < count &&
                                 plan.evaluation.evaluated.size() <= kStoredLimits.devices / 2;
  Random random(random_key(plan.problem.seed, "replayed devices"));
  if (has_few_evaluated) {
    std::ranges::copy_if(plan.evaluation.evaluated, std::back_inserter(shown),
                         [&](DeviceId id) { return id < count; });
    random.shuffle(shown);
  }
  LazyShuffle all(count);
  while (shown.size() < std::min<std::size_t>(count, kStoredLimits.devices)) {
    const DeviceId id = all.next(random);
    if (!has_few_evaluated || !plan.evaluation.is_evaluated(id)) shown.push_back(id);
  }
  return shown;
}

/// They are a round number of milliseconds apart, and the last is at the end.
std::vector<std::int64_t> replay_frames(std::int64_t end_ms, std::size_t devices) {
  constexpr std::size_t kMostFrames = 2'400;
  const auto gaps =
      static_cast<std::int64_t>(std::min(kMostFrames, (kStoredLimits.places / devices) - 1));
  std::int64_t gap = 0;
  for (std::int64_t decade = 1; gap == 0; decade *= 10) {
    for (const int digit : {8, 5, 4, 3, 2, 1}) {
      if (digit * decade * gaps >= end_ms) gap = digit * decade;
    }
  }
  std::vector<std::int64_t> frames;
  for (std::int64_t frame = 0; frame < end_ms; frame += gap) frames.push_back(frame);
  frames.push_back(end_ms);
  return frames;
}

void sample_places(const ContactSchedule& schedule, Time moving_until, ReplayMovement& movement) {
  constexpr double kUnitsAcross = 4'000;
  constexpr double kFar = std::numeric_limits<double>::infinity();
  Point low{kFar, kFar};
  Point high{-kFar, -kFar};
  std::vector<std::vector<std::optional<Point>>> tracks;
  for (const DeviceId id : movement.devices) {
    const Track track = schedule.track_of(id);
    std::vector<std::optional<Point>>& places = tracks.emplace_back();
    for (const std::int64_t frame : movement.frames_ms) {
      const auto& place = places.emplace_back(track(std::min(frame * kMillisecond, moving_until)));
      if (!place) continue;
      low = {std::min(low.x, place->x), std::min(low.y, place->y)};
      high = {std::max(high.x, place->x), std::max(high.y, place->y)};
    }
  }
  if (low.x <= high.x) movement.origin_m = {low.x, low.y};
  movement.unit_m = std::max({high.x - low.x, high.y - low.y, 1.0}) / kUnitsAcross;
  const auto units = [&](double metres) {
    return static_cast<int>(std::lround(metres / movement.unit_m));
  };
  for (const auto& track : tracks) {
    std::vector<int>& places = movement.places.emplace_back();
    for (const std::optional<Point>& place : track) {
      places.push_back(place ? units(place->x - low.x) : ReplayMovement::kAbsent);
      places.push_back(place ? units(place->y - low.y) : ReplayMovement::kAbsent);
    }
  }
}

class ReplayView final : public RunView {
 public:
  ReplayView(const Plan& plan, OutputFolder& folder)
      : plan_(&plan),
        folder_(&folder),
        random_(random_key(plan.problem.seed, "replayed transfers")),
        replay_{.movement = {.devices = devices_to_replay(plan)},
                .range_m = *plan.world.contacts->range(),
                .metric = plan.evaluation.metrics.main,
                .all_devices = plan.world.devices->count()},
        index_of_(plan.world.nodes(), ReplayTransfer::kNotShown),
        is_shown_(plan.world.nodes()) {
    for (std::int16_t index = 0; const DeviceId id : replay_.movement.devices) {
      index_of_[id] = index++;
      is_shown_[id] = true;
    }
  }

  /// A reservoir gives each transfer of a shown device the same chance to be kept.
  void on_transfer(const Transfer& transfer) override {
    ++replay_.all_transfers;
    if (!is_shown_[transfer.from]) return;
    std::vector<ReplayTransfer>& kept = replay_.transfers;
    ++candidates_;
    const std::size_t slot =
        kept.size() < kStoredLimits.transfers ? kept.size() : random_.below(candidates_);
    if (slot >= kStoredLimits.transfers) return;
    if (slot == kept.size()) kept.emplace_back();
    kept[slot] = {replay_ms(transfer.start), replay_ms(transfer.end) - replay_ms(transfer.start),
                  index_of_[transfer.from],
                  transfer.to == kNobody ? ReplayTransfer::kEveryone : index_of_[transfer.to],
                  static_cast<int>(transfer.outcome)};
  }

  /// It keeps one evaluation in each stride, and the newest. The stride doubles when room runs out.
  void on_evaluation(const Evaluation& evaluation) override {
    if (replay_.all_evaluations > 0 && (replay_.all_evaluations - 1) % stride_ != 0) {
      replay_.evaluations_ms.pop_back();
      replay_.scores.pop_back();
    }
    ++replay_.all_evaluations;
    if (replay_.scores.size() >= kStoredLimits.scores / replay_.movement.devices.size()) {
      drop_every_other(replay_.evaluations_ms);
      drop_every_other(replay_.scores);
      stride_ *= 2;
    }
    replay_.evaluations_ms.push_back(replay_ms(evaluation.totals.time));
    std::vector<double>& scores = replay_.scores.emplace_back();
    for (const DeviceId id : replay_.movement.devices) scores.push_back(score_in(evaluation, id));
  }

  /// How far a run was played past its failure depends on the threads, and no report shows it.
  void commit(const RunResult& result) override {
    if (result.status != Status::kOk) return;
    // A file's tracks do not depend on the stop, and an early one saves finding its contacts again.
    const bool is_from_a_file = plan_->world.contacts->devices().has_value();
    const ContactSchedule schedule = plan_->world.open_contacts(
        plan_->problem.seed, is_from_a_file ? kMillisecond : plan_->stop.time);
    if (!schedule.track_of) return;
    ReplayMovement& movement = replay_.movement;
    movement.frames_ms = replay_frames(replay_ms(result.totals.time), movement.devices.size());
    sample_places(schedule, is_from_a_file ? kNever : schedule.end, movement);
    random_.shuffle(replay_.transfers);
    for (std::vector<double>& scores : replay_.scores) {
      for (double& score : scores) score = to_four_digits(score);
    }
    replay_.write(folder_->claim(Replay::kFile));
  }

 private:
  template <class Item>
  static void drop_every_other(std::vector<Item>& items) {
    for (std::size_t kept = 1; 2 * kept < items.size(); ++kept)
      items[kept] = std::move(items[2 * kept]);
    items.resize((items.size() + 1) / 2);
  }

  static double to_four_digits(double score) {
    if (!std::isfinite(score)) return std::nan("");
    return static_cast<double>(parse_number(text("{:.4g}", score)).value_or(score));
  }

  double score_in(const Evaluation& evaluation, DeviceId id) const {
    const auto row = std::ranges::lower_bound(evaluation.devices, id, {}, &DeviceRecord::id);
    if (row == evaluation.devices.end() || row->id != id) return std::nan("");
    return main_score_of(*row, plan_->evaluation.metrics).value_or(std::nan(""));
  }

  const Plan* plan_;
  OutputFolder* folder_;
  Random random_;
  Replay replay_;
  std::vector<std::int16_t> index_of_;  ///< By id, a node's place among the shown devices.
  std::vector<bool> is_shown_;          ///< It stays in the cache, which the indices do not.
  std::int64_t candidates_ = 0;         ///< The transfers that shown devices have sent.
  std::int64_t stride_ = 1;
};

}  // namespace

std::unique_ptr<RunView> make_replay_view(const Plan& plan, OutputFolder& folder) {
  return std::make_unique<ReplayView>(plan, folder);
}

}  // namespace starling
