#include "experiments/run/world.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include "devices/federation/server.h"

namespace starling {
namespace {

/// A long sum is one op for a batching back end, but all its terms must then be in memory at once,
/// and on one rank.
int terms_in_a_fold(const Architecture& model, const ComputeSettings& compute) {
  if (!compute.batched || compute.is_split) return 2;
  const std::int64_t bytes = model.longest().count * compute.number_bits() / 8;
  return static_cast<int>(std::clamp<std::int64_t>(compute.batch_memory / (2 * bytes), 2, 128));
}

ModelSpace model_space(const Problem& problem, const ComputeSettings& compute,
                       const Safeguard& safeguard, Dataflow& dataflow) {
  const Dataset& data = *problem.data;
  constexpr std::int64_t kLabelBytes = 2;
  return {&dataflow,
          &problem.architecture,
          compute.number_bits(),
          compute.pack_messages,
          terms_in_a_fold(problem.architecture, compute),
          (data.shape.numbers() * (data.train.pixels.empty() ? 4 : 1)) +
              std::max(kLabelBytes, std::int64_t{4} * data.targets_each),
          safeguard.marks_examples(),
          &data};
}

Flows::CapacityOf capacities_of(const WorldPlan& plan) {
  return [&plan](DeviceId id) {
    if (!plan.is_server(id)) return plan.devices->capacity(id);
    return plan.server(id).is_leading ? plan.federation.server_capacity
                                      : plan.federation.edge_capacity;
  };
}

}  // namespace

World::World(const WorldPlan& plan, const Problem& problem, const StopPlan& stop,
             const ComputeSettings& compute, Safeguard& safeguard, Executor* executor, int threads,
             std::function<void()> on_round)
    : plan_(&plan),
      problem_(&problem),
      stop_(&stop),
      safeguard_(&safeguard),
      scheduler_(problem.seed),
      ledger_(scheduler_, plan.nodes()),
      contact_ends_(plan.duration_knowledge, problem.seed),
      network_(scheduler_.events(), plan.network, plan.nodes(), problem.seed, capacities_of(plan)),
      dataflow_(executor, scheduler_.events().current()),
      presence_(scheduler_, plan.devices->count(),
                plan.availability.open
                    ? plan.availability.open(problem.seed, plan.devices->count(), *plan.contacts)
                    : Availability(),
                [this](DeviceId id, bool online) { on_presence(id, online); }),
      energy_(energy_meter()),
      population_(plan.nodes(), [this](DeviceId id, int life) { return make_device(id, life); }),
      services_{.scheduler = &scheduler_,
                .network = &network_,
                .presence = &presence_,
                .population = &population_,
                .ledger = &ledger_,
                .contact_ends = &contact_ends_,
                .broadcasts = plan.has_broadcasts ? &broadcasts_ : nullptr,
                .seed = problem.seed,
                .finish_round =
                    [this, on_round = std::move(on_round)] {
                      ++rounds_;
                      // Otherwise the same clients would win every tie of a round's quota.
                      if (std::exchange(last_round_end_, scheduler_.now()) == scheduler_.now() &&
                          plan_->has_server())
                        scheduler_.events().reshuffle_ties();
                      on_round();
                    }},
      links_(services_),
      link_rounds_(services_),
      server_rounds_(services_, plan.devices->count(), plan.leading_servers(), stop.rounds),
      broadcasts_(services_),
      host_({.services = &services_,
             .link_rounds = &link_rounds_,
             .server_rounds = &server_rounds_,
             .energy = energy_ ? &*energy_ : nullptr,
             .space = model_space(problem, compute, safeguard, dataflow_),
             .pretraining = plan.pretraining}),
      link_(services_, links_, link_rounds_, plan.full_bits),
      meetings_(services_, contacts_to_play(threads), plan.meeting_rules) {
  network_.set_backhaul(plan.devices->count(), plan.federation.backhaul);
  for (DeviceId id = 0; presence_.offline_count() > 0 && id < plan.devices->count(); ++id) {
    ledger_.note_presence(id, presence_.is_online(id));
    if (!presence_.is_online(id)) never_online_.insert(id);
  }
}

std::optional<EnergyMeter> World::energy_meter() {
  if (!plan_->devices->counts_energy()) return std::nullopt;
  return std::optional<EnergyMeter>(std::in_place, presence_, network_, [this](DeviceId id) {
    return plan_->is_server(id) ? EnergyRates() : plan_->devices->energy(id);
  });
}

World::~World() { scheduler_.shut_down(); }

ContactSchedule World::contacts_to_play(int threads) {
  if (plan_->has_only_clients() || plan_->pace != Pace::kContacts) return {};
  ContactSchedule schedule = open_contacts();
  if (schedule.may_run_ahead && threads > 1) schedule.next = run_ahead(std::move(schedule.next));
  if (schedule.end <= stop_->time) expected_contacts_ = schedule.count;
  if (const std::optional<RadioModel>& radio = plan_->radio) {
    network_.use_radio(*radio, {schedule.track_of,
                                radio->distance.value_or(plan_->contacts->range().value_or(0))});
  }
  return schedule;
}

DeviceSetup World::setup_like(DeviceId id) {
  DeviceSetup setup = plan_->devices->setup(id);
  setup.host = &host_;
  setup.link = &link_;
  setup.safeguard = safeguard_;
  setup.pace = plan_->pace;
  if (const Federation& federation = plan_->federation; setup.strategy->make_server) {
    setup.its_server = {federation.server_size, federation.updates_in_a_round > 0,
                        &plan_->devices->choices(federation.servers.front().like)};
  }
  if (const auto* kind = setup.strategy->as<ContactStrategy>();
      kind != nullptr && !kind->partner.empty())
    setup.partners = plan_->devices_by_strategy.at(kind->partner);
  return setup;
}

std::unique_ptr<Device> World::make_device(DeviceId id, int life) {
  if (life == 0) born_.push_back(id);
  if (plan_->is_server(id)) return make_server(id);
  DeviceSetup setup = setup_like(id);
  setup.life = life;
  if (plan_->faulty.contains(id)) setup.fault = plan_->fault;
  safeguard_->censor(setup.profile);
  return setup.strategy->make_device(setup);
}

std::unique_ptr<Device> World::make_server(DeviceId id) {
  const Dataset& data = *problem_->data;
  const ServerPlan& server = plan_->server(id);
  DeviceSetup setup = setup_like(server.like);
  setup.id = id;
  setup.server = &server;
  setup.goal.resize(data.classes);
  std::iota(setup.goal.begin(), setup.goal.end(), 0);
  setup.profile.size = plan_->federation.server_size;
  setup.profile.step_time = plan_->federation.server_step_time.value_or(setup.profile.step_time);
  setup.profile.speed = plan_->federation.server_speed.value_or(setup.profile.speed);
  setup.profile.label_counts.assign(data.classes, 0);
  for (const ExampleId example : problem_->examples_of(id))
    ++setup.profile.label_counts[data.train.labels[example]];
  safeguard_->censor(setup.profile);
  return setup.strategy->make_server(setup);
}

Weights World::model_in_use(DeviceId id) {
  const Weights& own = population_.at(id).model();
  if (!plan_->has_server() || plan_->is_server(id) ||
      !plan_->devices->strategy(id).maker->has(&SynchronousStrategy::has_several_models))
    return own;
  return dynamic_cast<Server&>(population_.at(plan_->devices->count())).model_for(id);
}

Weights World::model_to_score(DeviceId id) {
  Weights model = model_in_use(id);
  safeguard_->check_model(population_.at(id));
  if (!plan_->is_server(id)) return model;
  const ServerPlan& server = plan_->server(id);
  const Chosen<Strategy>& strategy = plan_->devices->strategy(server.like);
  if (!strategy.maker->has(&SynchronousStrategy::measures_statistics, strategy.settings))
    return model;
  auto& [source, measured] = measured_models_[id];
  if (measured.value && source == model.value.id()) return measured;
  std::vector<Examples> examples;
  for (const DeviceId device : server.devices_below)
    examples.push_back(host_.examples_of(device, std::ssize(plan_->devices->examples(device))));
  source = model.value.id();
  return measured = with_measured_statistics(model, examples,
                                             plan_->devices->train(server.like).batch_size);
}

bool World::counts_in_means(DeviceId id, const EvaluationPlan& evaluation) const {
  if (evaluation.over == EvaluationPlan::Over::kAll) return true;
  if (!evaluation.first_appearances.empty() && evaluation.first_appearances[id] > scheduler_.now())
    return false;
  return evaluation.over == EvaluationPlan::Over::kOnline ? presence_.is_online(id)
                                                          : !never_online_.contains(id);
}

void World::start() {
  meetings_.start();
  if (plan_->pace != Pace::kContacts)
    link_rounds_.start(open_contacts(), plan_->pace == Pace::kRounds);
  for (const DeviceId server : plan_->leading_servers()) link_rounds_.launch(server);
}

void World::close_ledger() {
  meetings_.finish();
  ledger_.finish();
}

std::vector<Activity> World::activities() const {
  std::vector<Activity> all;
  for (DeviceId id = 0; id < plan_->nodes(); ++id)
    all.emplace_back(ledger_.activity(id)).sending = network_.time_sending(id);
  return all;
}

void World::tell_servers_of(DeviceId client) {
  if (servers_by_client_.empty()) {
    for (DeviceId id = plan_->devices->count(); id < plan_->nodes(); ++id) {
      for (const DeviceId own : plan_->server(id).clients) servers_by_client_.emplace_back(own, id);
    }
    std::ranges::sort(servers_by_client_);
  }
  for (const auto& [own, id] : std::ranges::equal_range(servers_by_client_, client, {},
                                                        &std::pair<DeviceId, DeviceId>::first)) {
    dynamic_cast<Server&>(population_.at(id)).pool().note_presence(client);
    if (presence_.is_retired(client) && ++retired_clients_[id] == plan_->server(id).clients.size())
      servers_without_clients_.insert(id);
  }
  if (presence_.is_retired(client) && std::ranges::binary_search(plan_->federation.clients, client))
    ++all_retired_clients_;
}

bool World::has_a_server_waiting_in_vain() const {
  const auto dead = static_cast<int>(servers_without_clients_.size());
  if (dead == 0 || presence_.waiting_count() == 0) return false;
  if (all_retired_clients_ == plan_->federation.clients.size()) return true;
  if (dead < server_rounds_.unfinished() || presence_.waiting_count() < dead) return false;
  // It may be a server above them that waits, for the clients of another.
  return std::ranges::count_if(scheduler_.waiting(), [this](const auto& wait) {
           return servers_without_clients_.contains(wait.first);
         }) >= dead;
}

void World::on_presence(DeviceId id, bool online) {
  ledger_.note_presence(id, online);
  if (online) never_online_.erase(id);
  if (!online) {
    links_.close_those_of(id);
    network_.cut_broadcasts(id);
  }
  meetings_.on_presence(id, online);
  link_rounds_.on_presence(id, online);
  tell_servers_of(id);
  if (online) return;
  if (presence_.is_retired(id)) {
    population_.at(id).note({"exhausted"});
  } else if (Random(random_key(problem_->seed, "crash", id, scheduler_.now())).uniform() <
             plan_->crash_chance) {
    population_.crash(id);
    if (plan_->pace == Pace::kFree) link_rounds_.launch(id);
  }
}

const char* World::dead_end() const {
  if (meetings_.is_hopeless()) return "no two linked devices will be online together again";
  if (has_a_server_waiting_in_vain()) {
    return plan_->federation.servers.size() == 1
               ? "the battery of every client is empty"
               : "the battery of every client of a server is empty";
  }
  const bool is_between_rounds = plan_->pace == Pace::kFree || link_rounds_.is_stalled();
  if (presence_.retired_count() == plan_->devices->count() && is_between_rounds)
    return "the battery of every device is empty";
  return nullptr;
}

Totals World::totals() const {
  Totals totals{.time = scheduler_.now(),
                .rounds = rounds_,
                .contacts = meetings_.occurred() + link_rounds_.occurred(),
                .contacts_used = meetings_.opened() + link_rounds_.opened() + links_.used(),
                .contact_records = ledger_.rows(),
                .traffic = network_.traffic()};
  for (const ServerPlan& server : plan_->federation.servers)
    totals.contacts += std::ssize(server.clients);
  if (energy_) {
    totals.energy.emplace();
    // Evaluating can make a device early, which must not change how the sums round.
    std::vector<DeviceId> in_order = born_;
    std::ranges::sort(in_order);
    for (const DeviceId id : in_order) {
      totals.energy->computing += energy_->account(id).computing;
      totals.energy->radio += energy_->account(id).radio;
    }
  }
  for (const DeviceId id : born_) {
    const Tally& tally = population_.find(id)->tally();
    totals.steps += tally.steps;
    totals.flops += tally.flops;
  }
  std::int64_t updates = 0;
  std::int64_t missed = 0;
  for (DeviceId id = plan_->devices->count(); id < plan_->nodes(); ++id) {
    const Device* server = population_.find(id);
    if (server == nullptr) continue;
    for (const auto& [choice, count] : server->tally().choices) {
      if (choice.staleness < 0) continue;
      updates += count;
      missed += count * choice.staleness;
    }
  }
  if (updates > 0) totals.staleness = static_cast<double>(missed) / static_cast<double>(updates);
  return totals;
}

DeviceRecord World::record_of(DeviceId id) const {
  DeviceRecord record{.id = id, .traffic = network_.traffic(id), .online = presence_.is_online(id)};
  if (const Device* device = population_.find(id)) {
    record.steps = device->tally().steps;
    record.flops = device->tally().flops;
  }
  if (energy_) record.energy = energy_->account(id);
  if (energy_ && std::isfinite(energy_->left(id))) record.battery = energy_->left(id);
  return record;
}

double World::progress() const {
  const auto share = [](std::int64_t part, std::int64_t whole) {
    return static_cast<double>(part) / static_cast<double>(std::max<std::int64_t>(whole, 1));
  };
  // A trace's contacts come in bursts, so their count says more than the time does.
  const double of_contacts = expected_contacts_ > 0
                                 ? share(meetings_.occurred(), expected_contacts_)
                                 : share(scheduler_.now(), stop_->time);
  return std::max(of_contacts, stop_->rounds ? share(rounds_, *stop_->rounds) : 0);
}

}  // namespace starling
