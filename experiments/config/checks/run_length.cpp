#include "experiments/config/checks/checks.h"

#include <algorithm>
#include <ranges>

#include "devices/federation/round_parameters.h"
#include "experiments/config/plan/cohorts.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr std::int64_t kMostEvaluations = 10'000'000;
constexpr double kMostRows = 1e10;
constexpr double kMostStepsOfADevice = 1e9;
constexpr double kMostStepsInAll = 1e11;

std::string too_many_evaluations(std::string_view key) {
  return text("evaluate.{} gives more than the limit of {} evaluations", key, kMostEvaluations);
}

/// Estimates of what a run's rounds hold. Its tests of all devices end at the first that fails, so
/// they cost a sound config nothing.
class Rounds {
 public:
  explicit Rounds(const Plan& plan) : plan_(&plan), world_(&plan.world) {
    if (!world_->has_server()) return;
    const Chosen<Strategy>& strategy =
        world_->devices->strategy(world_->federation.servers.front().like);
    if (const std::optional<RoundParameters> rounds = rounds_of(strategy)) {
      period_ = to_seconds(rounds->period);
      if (rounds->deadline != kNever) deadline_ = to_seconds(rounds->deadline);
    }
    const int clients = static_cast<int>(world_->federation.clients.size());
    at_once_ = std::max(static_cast<double>(PassingModels::of(strategy, clients).requests), 1.0);
  }

  /// Whether even the fastest devices need more than this for stop.rounds.
  bool outlast(double seconds) const {
    const double each = seconds / static_cast<double>(*plan_->stop.rounds);
    if (period_ > each || deadline_.value_or(kUnlimited) <= each) return period_ > each;
    const double turn = each * at_once_ / turns_in_a_round();
    return all_devices([&](DeviceId id) { return seconds_of_a_step(id, 1) > turn; });
  }

  /// Whether even the slowest devices and links leave time for too many steps until stop.time.
  bool have_time_for_too_many_steps() const {
    const double turn = to_seconds(plan_->stop.time) / most_steps_each(at_once_);
    const Federation& federation = world_->federation;
    const auto seconds_to_send = [&](DeviceId id) {
      const NodeCapacity own = world_->devices->capacity(id);
      double rate = std::min({world_->network.bandwidth, own.uplink, own.downlink});
      for (const NodeCapacity shared : {federation.server_capacity, federation.edge_capacity})
        rate = std::min(rate, std::min(shared.uplink, shared.downlink) / at_once_);
      return to_seconds(std::max(world_->network.latency, federation.backhaul.latency)) +
             (static_cast<double>(layout_of(id).count * world_->full_bits) /
              std::min(rate, federation.backhaul.bandwidth));
    };
    return all_devices([&](DeviceId id) {
      return period_ + deadline_.value_or(0) + (2 * seconds_to_send(id)) +
                 seconds_of_a_step(id, std::ssize(plan_->problem.data->train.labels)) <
             turn;
    });
  }

  /// Whether stop.rounds, with the steps that each takes, are too many.
  bool hold_too_many_steps() const {
    const double turns = turns_in_a_round();
    double most = most_steps_each(turns) / static_cast<double>(*plan_->stop.rounds);
    const Settings& strategy = world_->devices->strategy(0).settings;
    for (const char* repeats : {"steps", "edge_rounds"}) {
      if (!strategy.has(repeats)) continue;
      // A plug-in's key of this name need not be a number.
      most /=
          std::max(static_cast<double>(parse_number(strategy.node(repeats).text).value_or(1)), 1.0);
    }
    return all_devices([&](DeviceId id) {
      const bool takes_all = world_->devices->strategy(id).maker->uses_epochs && !deadline_;
      return static_cast<double>(takes_all ? world_->devices->train(id).steps_in_a_round(1) : 1) >
             most;
    });
  }

 private:
  double turns_in_a_round() const {
    const std::int64_t updates = world_->federation.updates_in_a_round;
    return updates > 0 ? static_cast<double>(updates) : at_once_;
  }
  double most_steps_each(double devices) const {
    // Under churn, most of them may be offline.
    return std::min(kMostStepsOfADevice,
                    kMostStepsInAll / (world_->availability.open ? 1 : devices));
  }
  const Layout& layout_of(DeviceId id) const {
    return plan_->problem.architecture.at(world_->devices->size(id));
  }
  double seconds_of_a_step(DeviceId id, std::int64_t most_examples) const {
    const std::int64_t batch = world_->devices->train(id).batch_size;
    const std::int64_t examples =
        batch == kFullBatch ? most_examples : std::min(batch, most_examples);
    return to_seconds(world_->devices->step_time(id)) +
           (static_cast<double>(examples) * static_cast<double>(layout_of(id).gradient_flops) /
            world_->devices->speed(id));
  }
  bool all_devices(const auto& test) const {
    return std::ranges::all_of(std::views::iota(0, world_->devices->count()), test);
  }

  const Plan* plan_;
  const WorldPlan* world_;
  double period_ = 0;
  std::optional<double> deadline_;
  double at_once_ = world_->devices->count();  ///< The devices that train at one time.
};

}  // namespace

void limit_run_length(const Plan& plan) {
  const StopPlan& stop = plan.stop;
  const EvaluationPlan& evaluation = plan.evaluation;
  const bool has_time = stop.time != kNever;
  if (has_time && stop.time / evaluation.every > kMostEvaluations)
    throw InputError(place_of(plan, "evaluate", "every"), too_many_evaluations("every"));
  // Where something else may end the run first, its stop is only a cap.
  const bool has_rounds = stop.rounds && plan.world.has_rounds();
  if (!stop.scores.empty() || has_time == has_rounds) return;

  const Rounds rounds(plan);
  const auto key_that_passes = [&](double evaluations) -> const char* {
    const double seconds = evaluations * to_seconds(evaluation.every);
    if (evaluation.every != kNever &&
        (has_time ? to_seconds(stop.time) > seconds : rounds.outlast(seconds)))
      return "every";
    const std::int64_t by_rounds =
        has_rounds && evaluation.every_rounds ? *stop.rounds / *evaluation.every_rounds : 0;
    return static_cast<double>(by_rounds) > evaluations ? "every_rounds" : nullptr;
  };
  if (const char* key = key_that_passes(kMostEvaluations + 1))
    throw InputError(place_of(plan, "evaluate", key), too_many_evaluations(key));
  const auto listed = static_cast<double>(
      evaluation.lists_unevaluated_devices ? plan.world.nodes() : std::ssize(evaluation.evaluated));
  if (const char* key = key_that_passes(kMostRows / std::max(listed, 1.0))) {
    throw InputError(
        place_of(plan, "evaluate", key),
        text("evaluate.{} gives more than the limit of 10 billion rows in devices.csv", key));
  }

  if (!plan.world.has_rounds() || plan.world.devices->counts_energy()) return;
  if (has_time ? rounds.have_time_for_too_many_steps() : rounds.hold_too_many_steps()) {
    throw InputError(
        place_of(plan, "stop", has_time ? "time" : "rounds"),
        text("the run would take more than the limit of a billion steps for each device, or 100 "
             "billion in all; {}",
             has_time ? "lower stop.time, or check the unit of step_time"
                      : "lower stop.rounds, or the steps or epochs of a round"));
  }
}

void limit_evaluations(const Plan& plan, EventQueue& events) {
  const Time next = events.next_time();
  if (next == kNever || std::min(next, plan.stop.time) / plan.evaluation.every <= kMostEvaluations)
    return;
  throw RunError({kNobody, events.now()}, text("{}, since the run goes on until {} s at least",
                                               too_many_evaluations("every"), seconds_text(next)));
}

}  // namespace starling
