#include "experiments/run/world.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace starling {

World::World(const Plan& plan, Executor* executor, std::function<void()> on_round)
    : plan_(&plan),
      scheduler_(plan.problem.seed),
      network_(scheduler_.events(), plan.network, plan.nodes(), plan.problem.seed,
               [&plan](DeviceId id) {
                 return id == plan.server_id() ? plan.server_capacity : plan.devices->capacity(id);
               }),
      graph_(executor, scheduler_.events().current()),
      services_{.scheduler = &scheduler_,
                .network = &network_,
                .links = &links_,
                .space = {&graph_, &plan.problem.architecture, plan.compute.number_bits,
                          plan.compute.pack_messages},
                .seed = plan.problem.seed,
                .full_bits = plan.full_bits,
                .finish_round =
                    [this, on_round = std::move(on_round)] {
                      ++rounds_;
                      on_round();
                    }},
      population_(plan.nodes(), [this](DeviceId id) { return make_device(id); }),
      links_(services_, population_, plan.clients),
      meetings_(services_, population_, contacts_to_play(), plan.meeting_rules) {}

World::~World() { scheduler_.shut_down(); }

ContactSchedule World::contacts_to_play() {
  if (std::ssize(plan_->clients) == plan_->devices->count()) return {};
  ContactSchedule schedule = plan_->open_contacts();
  if (schedule.end <= plan_->stop_time) expected_contacts_ = schedule.count;
  return schedule;
}

std::unique_ptr<Device> World::make_device(DeviceId id) {
  const bool is_server = id == plan_->server_id();
  const DeviceId model_for = is_server ? plan_->clients.front() : id;
  const Strategy& strategy = *plan_->devices->strategy(model_for).maker;
  DeviceSetup setup = plan_->devices->setup(model_for);
  setup.services = &services_;
  if (!is_server) return strategy.make_device(setup);

  const int classes = plan_->problem.data->classes;
  setup.id = id;
  setup.profile = {.size = setup.profile.size, .label_counts = std::vector<std::int64_t>(classes)};
  setup.goal.resize(classes);
  std::iota(setup.goal.begin(), setup.goal.end(), 0);
  std::unique_ptr<Server> server = strategy.make_server(setup);
  server_ = server.get();
  return server;
}

void World::start() {
  meetings_.start();
  if (!plan_->has_server()) return;
  scheduler_.spawn(population_.at(plan_->server_id()).id(), [this] { return server_->run(); });
}

Totals World::totals() const {
  Totals totals{.time = scheduler_.now(),
                .rounds = rounds_,
                .contacts = meetings_.occurred() + std::ssize(links_.clients()),
                .contacts_used = meetings_.opened() + links_.used(),
                .traffic = network_.traffic()};
  for (DeviceId id = 0; id < population_.size(); ++id) {
    const Device* device = population_.find(id);
    if (device == nullptr) continue;
    totals.steps += device->tally().steps;
    totals.flops += device->tally().flops;
  }
  return totals;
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
