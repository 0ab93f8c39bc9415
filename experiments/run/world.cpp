#include "experiments/run/world.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include "devices/server.h"

namespace starling {
namespace {

/// A long sum is one op for a batching back end, but all its terms must then be in memory at once.
int terms_in_a_fold(const Plan& plan) {
  if (!plan.compute.batched) return 2;
  const Architecture& model = plan.problem.architecture;
  const std::int64_t bytes = model.at(model.largest_size()).count * plan.compute.number_bits() / 8;
  return static_cast<int>(
      std::clamp<std::int64_t>(plan.compute.batch_memory / (2 * bytes), 2, 128));
}

ModelSpace model_space(const Plan& plan, Graph& graph) {
  const Dataset& data = *plan.problem.data;
  constexpr std::int64_t kLabelBytes = 2;
  return {&graph,
          &plan.problem.architecture,
          plan.compute.number_bits(),
          plan.compute.pack_messages,
          terms_in_a_fold(plan),
          (data.shape.numbers() * (data.train.pixels.empty() ? 4 : 1)) + kLabelBytes};
}

/// The network asks about both ends of every message, and an answer may take a random draw.
Flows::CapacityOf capacities_of(const Plan& plan) {
  return
      [&plan, known = std::vector<std::optional<NodeCapacity>>(plan.nodes())](DeviceId id) mutable {
        if (!known[id])
          known[id] = id == plan.server_id() ? plan.server_capacity : plan.devices->capacity(id);
        return *known[id];
      };
}

}  // namespace

World::World(const Plan& plan, Executor* executor, std::function<void()> on_round)
    : plan_(&plan),
      scheduler_(plan.problem.seed),
      network_(scheduler_.events(), plan.network, plan.nodes(), plan.problem.seed,
               capacities_of(plan)),
      graph_(executor, scheduler_.events().current()),
      presence_(
          scheduler_, plan.devices->count(),
          plan.availability.open
              ? plan.availability.open(plan.problem.seed, plan.devices->count(), *plan.contacts)
              : Availability(),
          [this](DeviceId id, bool online) { on_presence(id, online); }),
      services_{.scheduler = &scheduler_,
                .network = &network_,
                .presence = &presence_,
                .links = &links_,
                .rounds = &link_rounds_,
                .airwaves = plan.has_broadcasts ? &airwaves_ : nullptr,
                .clients = &plan.clients,
                .space = model_space(plan, graph_),
                .seed = plan.problem.seed,
                .full_bits = plan.full_bits,
                .pretraining = plan.pretraining,
                .finish_round =
                    [this, on_round = std::move(on_round)] {
                      ++rounds_;
                      on_round();
                    },
                .devices_by_strategy = plan.devices_by_strategy},
      population_(plan.nodes(), [this](DeviceId id, int life) { return make_device(id, life); }),
      links_(services_, population_),
      link_rounds_(services_, population_),
      airwaves_(services_, population_),
      meetings_(services_, population_, contacts_to_play(), plan.meeting_rules) {
  if (!plan.devices->counts_energy()) return;
  services_.energy = &energy_.emplace(presence_, network_, [&plan](DeviceId id) {
    return id == plan.server_id() ? EnergyRates() : plan.devices->energy(id);
  });
}

World::~World() { scheduler_.shut_down(); }

ContactSchedule World::contacts_to_play() {
  if (std::ssize(plan_->clients) == plan_->devices->count() || plan_->pace != Pace::kContacts)
    return {};
  ContactSchedule schedule = plan_->open_contacts();
  if (schedule.end <= plan_->stop_time) expected_contacts_ = schedule.count;
  return schedule;
}

std::unique_ptr<Device> World::make_device(DeviceId id, int life) {
  if (life == 0) born_.push_back(id);
  if (id == plan_->server_id()) return make_server();
  DeviceSetup setup = plan_->devices->setup(id);
  setup.services = &services_;
  setup.life = life;
  if (plan_->faulty.contains(id)) setup.fault = plan_->fault;
  return plan_->devices->strategy(id).maker->make_device(setup);
}

std::unique_ptr<Device> World::make_server() {
  const Dataset& data = *plan_->problem.data;
  const Strategy& strategy = *plan_->devices->strategy(plan_->clients.front()).maker;
  DeviceSetup setup = plan_->devices->setup(plan_->clients.front());
  setup.id = plan_->server_id();
  setup.services = &services_;
  setup.goal.resize(data.classes);
  std::iota(setup.goal.begin(), setup.goal.end(), 0);
  if (strategy.needs_sub_models) setup.profile.size = plan_->problem.architecture.largest_size();
  setup.profile.label_counts.assign(data.classes, 0);
  for (const ExampleId example :
       strategy.pools_data ? plan_->problem.examples_of(setup.id) : ExampleIds())
    ++setup.profile.label_counts[data.train.labels[example]];
  return strategy.make_server(setup);
}

void World::start() {
  meetings_.start();
  if (plan_->pace != Pace::kContacts)
    link_rounds_.start(plan_->open_contacts(), plan_->pace == Pace::kRounds);
  if (plan_->has_server()) link_rounds_.launch(plan_->server_id());
}

void World::on_presence(DeviceId id, bool online) {
  if (!online) {
    links_.close_those_of(id);
    network_.cut_broadcasts(id);
  }
  meetings_.on_presence(id, online);
  link_rounds_.on_presence(id, online);
  if (online) return;
  if (presence_.is_retired(id)) {
    population_.at(id).note({"exhausted"});
    if (std::ranges::binary_search(plan_->clients, id)) ++retired_clients_;
  } else if (Random(random_key(plan_->problem.seed, "crash", id, scheduler_.now())).uniform() <
             plan_->crash_chance) {
    population_.crash(id);
    if (plan_->pace == Pace::kFree) link_rounds_.launch(id);
  }
}

const char* World::dead_end() const {
  if (meetings_.is_hopeless()) return "no two linked devices will be online together again";
  if (plan_->has_server() && retired_clients_ == std::ssize(plan_->clients) &&
      presence_.is_awaited())
    return "the battery of every client is empty";
  const bool is_between_rounds = plan_->pace == Pace::kFree || link_rounds_.is_stalled();
  if (presence_.retired_count() == plan_->devices->count() && is_between_rounds)
    return "the battery of every device is empty";
  return nullptr;
}

Totals World::totals() const {
  Totals totals{
      .time = scheduler_.now(),
      .rounds = rounds_,
      .contacts = meetings_.occurred() + link_rounds_.occurred() + std::ssize(plan_->clients),
      .contacts_used = meetings_.opened() + link_rounds_.opened() + links_.used(),
      .traffic = network_.traffic()};
  if (energy_) totals.energy.emplace();
  for (const DeviceId id : born_) {
    const Tally& tally = population_.find(id)->tally();
    totals.steps += tally.steps;
    totals.flops += tally.flops;
    if (!energy_) continue;
    totals.energy->computing += energy_->account(id).computing;
    totals.energy->radio += energy_->account(id).radio;
  }
  if (const Device* server = plan_->has_server() ? population_.find(plan_->server_id()) : nullptr) {
    std::int64_t updates = 0;
    std::int64_t missed = 0;
    for (const auto& [choice, count] : server->tally().choices) {
      if (choice.staleness < 0) continue;
      updates += count;
      missed += count * choice.staleness;
    }
    if (updates > 0) totals.staleness = static_cast<double>(missed) / static_cast<double>(updates);
  }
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
                                 : share(scheduler_.now(), plan_->stop_time);
  return std::max(of_contacts, plan_->stop_rounds ? share(rounds_, *plan_->stop_rounds) : 0);
}

}  // namespace starling
