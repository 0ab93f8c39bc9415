#include "experiments/run/simulate.h"

#include "experiments/config/checks/checks.h"
#include "experiments/run/evaluator.h"
#include "experiments/run/world.h"
#include "sim/base/log.h"
#include "sim/base/memory_limit.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Looking at the wall clock and working out the progress cost more than most events do.
constexpr int kEventsBetweenPolls = 32;
constexpr int kEventsBetweenTidying = 1 << 16;

class Simulation {
 public:
  Simulation(const Plan& plan, Executor* executor, RunControl& control, Recorder& recorder,
             const Continuation& continuation, int threads = 1)
      : plan_(&plan),
        continuation_(&continuation),
        control_(&control),
        recorder_(&recorder),
        privacy_(
            plan.world.privacy.level == Privacy::Level::kNone
                ? nullptr
                : std::make_unique<DifferentialPrivacy>(plan.world.privacy, plan.world.co_holders)),
        world_(plan.world, plan.problem, plan.stop, plan.compute,
               privacy_ ? *privacy_ : Safeguard::none(), executor, threads,
               [this] { after_round(); }),
        evaluator_(plan.evaluation, plan.accounting, privacy_.get(),
                   plan.compute.batched && plan.stop.scores.empty(), world_, recorder) {
    if (plan.output.contacts || plan.output.timeline)
      world_.ledger().on_contact([this](ContactRecord side) {
        side.end = std::min(side.end, plan_->stop.time);  // The world outlasts the run.
        recorder_->record(side);
      });
    if (plan.output.timeline)
      world_.on_computation([this](const Computation& done) { recorder_->record(done); });
    world_.network().on_transfer([this](const Transfer& transfer) { recorder_->record(transfer); });
  }

  void end_after(std::int64_t events) { most_events_ = events; }
  bool was_cut_short() const { return played_ == most_events_; }

  RunResult run() {
    std::optional<RunError> error;
    try {
      const Allocations refusable(Allocations::kRefusable);
      play();
    } catch (const RunError& thrown) {
      error = thrown;
    } catch (const std::bad_alloc&) {
      if (!memory_was_refused()) throw;
    }
    if (memory_was_refused()) {
      // The control plane may be half way through an event, but a checkpoint needs none of it.
      world_.dataflow().poll();
      throw Interrupted();
    }
    evaluator_.finish();
    RunResult result{
        .totals = evaluator_.totals(), .best = evaluator_.best(), .extras = evaluator_.extras()};
    if (evaluator_.failure()) {
      error = evaluator_.failure();  // It is from before anything that the control plane met.
    } else if (error) {
      result.totals = world_.totals();
    } else {
      error = evaluator_.blow_up();
      if (!error) evaluator_.note_doubtful_end(plan_->world.has_server());
    }
    if (error) {
      result.extras.clear();
      recorder_->keep_only(result.totals);
      result.status = error->diverged() ? Status::kDiverged : Status::kFailed;
      result.error = describe(*error);
      return result;
    }
    result.scores = evaluator_.scores();
    result.validation = evaluator_.validation();
    const std::string& main = plan_->evaluation.metrics.main;
    if (const std::optional<double> score = evaluator_.last(main))
      result.main_score = {main, *score};
    if (plan_->accounting) result.extras["noise_multiplier"] = plan_->world.privacy.noise;
    recorder_->record(world_.contact_times());
    world_.close_ledger();
    recorder_->record(world_.ledger().outcomes(), world_.activities());
    record_devices();
    return result;
  }

 private:
  EventQueue& events() { return world_.scheduler().events(); }

  void play() {
    evaluate();
    world_.start();
    for (const Stop& earlier : continuation_->earlier_stops)
      observe_at(earlier.time, [this] { evaluator_.compute_scores(); });
    observe_at(plan_->stop.time, [this] { reach_stop(); });
    schedule_evaluation();
    for (; !stopped_ && played_ < most_events_; ++played_) {
      if (played_ % kEventsBetweenPolls == 0) poll();
      if (played_ % kEventsBetweenTidying == kEventsBetweenTidying - 1)
        evaluator_.record_first_if_ready();
      if (const char* reason = reason_to_end()) {
        log_warning(text("a run ends early, at {} s and after {} rounds, since {}",
                         seconds_text(events().now()), world_.rounds(), reason));
        break;
      }
      world_.scheduler().step();
    }
    if (evaluator_.failure()) return;
    evaluator_.compute_scores();
    world_.network().close_all();
    evaluator_.evaluate();
  }

  void poll() {
    const double progress = world_.progress();
    world_.dataflow().poll();
    world_.dataflow().set_progress(progress);
    if (!world_.dataflow().is_dry()) return;
    if (control_->interrupt) throw Interrupted();
    control_->progress = progress;
  }

  /// Null while it should go on. A run with a stop.time always goes on until then.
  const char* reason_to_end() {
    if (plan_->stop.time != kNever) return nullptr;
    if (const char* reason = world_.dead_end()) return reason;
    if (events().size() > observations_) return nullptr;
    if (world_.presence().offline_count() == 0) throw stuck();
    return "the devices that it needs are offline for good";
  }

  /// Such an event never keeps a run going, so its end does not depend on who is looking.
  void observe_at(Time time, const auto& action) {
    if (time == kNever) return;
    ++observations_;
    events().at(time, Phase::kObservation, kNobody, [this, action] {
      --observations_;
      action();
    });
  }

  void reach_stop() {
    stopped_ = true;
    if (evaluator_.compute_scores() && continuation_->save_state) continuation_->save_state();
  }

  void record_devices() {
    for (DeviceId id = 0; id < plan_->world.nodes(); ++id) {
      if (const Device* device = world_.population().find(id))
        recorder_->record(id, device->tally());
    }
    if (plan_->output.models && !world_.dataflow().is_dry()) record_models();
  }

  void record_models() {
    const auto record = [this](DeviceId id, Weights model) {
      model.value = detail::marked(model.value, false);
      recorder_->record(id, model.size, read_numbers(model));
    };
    const EvaluationPlan& evaluation = plan_->evaluation;
    for (const DeviceId id : evaluation.evaluated) record(id, world_.model_to_score(id));
    for (const DeviceId server : plan_->world.leading_servers()) {
      const DeviceId like = plan_->world.server(server).like;
      // Any other server's own model has not been trained.
      if (!evaluation.is_evaluated(server) &&
          plan_->world.devices->strategy(like).maker->has_shared_model())
        record(server, world_.model_to_score(server));
    }
    for (const Audience& audience : evaluation.audiences) {
      for (const DeviceId id : audience.devices) {
        if (plan_->world.devices->strategy(id).maker->is_personal ||
            !evaluation.is_evaluated(audience.server))
          record(id, personal_model_of(world_, id, audience.server));
      }
    }
  }

  void schedule_evaluation() {
    const Time next = later(events().now(), plan_->evaluation.every);
    if (next >= plan_->stop.time) return;
    observe_at(next, [this] {
      evaluate();
      limit_evaluations(*plan_, events());
      schedule_evaluation();
    });
  }

  void evaluate() {
    evaluator_.evaluate();
    for (const auto& [metric, target] : plan_->stop.scores) {
      const std::optional<double> score = evaluator_.read_newest(metric);
      if (score && reaches(metric, *score, target)) stopped_ = true;
    }
    if (evaluator_.failure()) stopped_ = true;
  }

  void after_round() {
    const std::int64_t round = world_.rounds();
    world_.dataflow().set_progress(world_.progress());
    if (std::ranges::count(continuation_->earlier_stops, round, &Stop::rounds) > 0)
      evaluator_.compute_scores();
    if (round == plan_->stop.rounds) {
      reach_stop();
    } else if (plan_->evaluation.every_rounds && round % *plan_->evaluation.every_rounds == 0) {
      evaluate();
    }
    if (!plan_->stop.rounds) rounds_this_instant_.count(events().now(), plan_->world.nodes());
  }

  RunError stuck() {
    constexpr std::size_t kMostListed = 10;
    std::vector<std::string> waits;
    for (const auto& [device, what] : world_.scheduler().waiting()) {
      if (waits.size() < kMostListed) waits.push_back(text("{} waits for {}", who(device), what));
    }
    return {{kNobody, events().now()}, "nothing more can happen: " + joined(waits, "; ")};
  }

  std::string who(DeviceId device) const {
    const std::string name = plan_->world.node_name(device);
    if (!plan_->world.is_server(device)) return "device " + name;
    return plan_->world.federation.servers.size() == 1 ? "the server" : name;
  }

  std::string describe(const RunError& error) const {
    const Origin origin = error.origin();
    return text("{}at {} s: {}", origin.device == kNobody ? "" : who(origin.device) + " ",
                seconds_text(origin.time), error.what());
  }

  const Plan* plan_;
  const Continuation* continuation_;
  RunControl* control_;
  Recorder* recorder_;
  std::unique_ptr<DifferentialPrivacy> privacy_;
  World world_;
  Evaluator evaluator_;
  bool stopped_ = false;
  std::int64_t played_ = 0;
  std::int64_t most_events_ = std::numeric_limits<std::int64_t>::max();
  std::size_t observations_ = 0;  ///< Among the events that wait.
  InstantRounds rounds_this_instant_;
};

class NoRecorder final : public Recorder {
  void record(const Transfer& /*transfer*/) override {}
  void record(const ContactRecord& /*contact*/) override {}
  void record(const Computation& /*computation*/) override {}
  void record(const Evaluation& /*evaluation*/) override {}
  void record(const Metric& /*metric*/) override {}
  void record(DeviceId /*device*/, const Tally& /*tally*/) override {}
  void record(DeviceId /*device*/, int /*size*/, const std::vector<double>& /*weights*/) override {}
  void record(const ContactTimes& /*times*/) override {}
  void record(const Outcomes& /*outcomes*/, const std::vector<Activity>& /*by_node*/) override {}
  void keep_only(const Totals& /*totals*/) override {}
};

/// How often a device trains can depend on the whole world, but never on the noise. So a dry run
/// finds exactly the sums that the real one will make.
RunResult count_noisy_sums(Plan plan, RunControl& control) {
  plan.accounting.reset();
  plan.stop.scores.clear();
  plan.evaluation.every = kNever;
  plan.evaluation.every_rounds.reset();
  NoRecorder nobody;
  RunResult result = Simulation(plan, nullptr, control, nobody, {}).run();
  control.progress = 0;
  return result;
}

}  // namespace

bool rehearse(Plan plan, Executor& executor, RunControl& control, std::int64_t most_events) {
  plan.accounting.reset();
  NoRecorder nobody;
  const Continuation none;
  Simulation simulation(plan, &executor, control, nobody, none);
  simulation.end_after(most_events);
  return simulation.run().status == Status::kOk && !simulation.was_cut_short();
}

RunResult simulate(const Plan& plan, Executor* executor, RunControl& control, Recorder& recorder,
                   const Continuation& continuation, int threads) {
  if (!plan.accounting || !plan.accounting->target)
    return Simulation(plan, executor, control, recorder, continuation, threads).run();
  const RunResult dry = count_noisy_sums(plan, control);
  if (dry.status != Status::kOk)
    return {.status = dry.status,
            .error = "in the dry run that calibrates the noise, " + dry.error};
  Plan calibrated = plan;
  try {
    calibrated.world.privacy.noise = calibrate_noise(
        plan.accounting->accounting, dry.totals.noisy_sums, *plan.accounting->target);
  } catch (const std::invalid_argument& error) {
    return {.status = Status::kFailed, .error = error.what()};
  }
  return Simulation(calibrated, executor, control, recorder, continuation, threads).run();
}

}  // namespace starling
