#include "experiments/config/plan.h"

#include <filesystem>
#include <utility>

#include "experiments/config/consistency.h"
#include "experiments/config/fingerprint.h"
#include "experiments/config/schemas.h"
#include "experiments/config/sections.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

/// `given`, with `name` filled in if it gives none.
Node named_by_default(Node given, const std::string& name) {
  if (given.is_null()) return Node::string(name, given.where);
  if (given.is_map() && given.find("name") == nullptr)
    given.set("name", Node::string(name, given.where));
  return given;
}

}  // namespace

std::string Plan::node_name(DeviceId id) const {
  return id == server_id() ? "server" : std::to_string(id);
}

ContactSchedule Plan::open_contacts() const {
  return contacts->open({problem.seed, devices->count(), stop_time, has_server()});
}

bool Plan::has_timed_links() const {
  const auto limits = [](NodeCapacity node) {
    return std::isfinite(std::min(node.uplink, node.downlink));
  };
  if (network.latency > 0 || std::isfinite(network.bandwidth) ||
      (has_server() && limits(server_capacity)))
    return true;
  for (DeviceId id = 0; id < devices->count(); ++id) {
    if (limits(devices->capacity(id))) return true;
  }
  return false;
}

Plan Planner::plan(const Node& config) {
  Settings top(config, top_schema(), "");
  if (!top.has("name")) {
    top.resolve("name", Node::string(std::filesystem::path(config.where.source).stem().string()));
  }
  Plan plan{.name = top.text("name")};
  plan.problem.seed = top.integer("seed");
  // What needs no file comes first, so that a typing slip shows before any download.
  read_network(top, plan);
  read_schedule(top, plan);
  read_runtime(top, plan);
  if (top.has("strategy")) {
    Settings strategy = catalog_->strategies.choose(top.node("strategy"), "strategy").settings;
    read_shared_choices(strategy, *catalog_);
    top.resolve("strategy", strategy.resolved());
  }
  Settings train(top.node("train"), train_schema(), "train");
  read_train(train, catalog_->optimizers, catalog_->schedules);

  try {
    read_contacts(top, plan);
    read_problem(top, plan);
  } catch (const std::bad_alloc&) {
    throw InputError({config.where.source}, "its input files do not fit in memory");
  }
  read_devices(top, plan);
  read_faults(top, plan);
  read_label_groups(top, plan);
  fit_runtime_to_data(top, plan);
  top.resolve("train", train.resolved());
  plan.resolved = top.resolved();
  settle_consistency(plan);
  note_plugins(plan, *catalog_);
  plan.fingerprint = fingerprint_of(plan, *plan.resolved.find("stop"));
  return plan;
}

void Planner::read_contacts(Settings& top, Plan& plan) {
  const auto chosen = catalog_->contacts.choose(top.node("contacts"), "contacts");
  top.resolve("contacts", chosen.settings.resolved());
  auto& contacts = contacts_[to_flow_yaml(chosen.settings.resolved())];
  if (!contacts) contacts = (*chosen.maker)(chosen.settings);
  plan.contacts = contacts;
  plan.inputs.merge(contacts->inputs());

  if (top.has("availability")) {
    const auto churn = catalog_->availability.choose(top.node("availability"), "availability");
    top.resolve("availability", churn.settings.resolved());
    plan.availability = (*churn.maker)(churn.settings);
    plan.crash_chance = churn.settings.number("crash");
    plan.inputs.merge(plan.availability.inputs);
  }

  using enum MeetingRules::WhenBusy;
  plan.meeting_rules.hold_whole_contact = chosen.settings.is("hold", "contact");
  if (chosen.settings.is("when_busy", "skip")) plan.meeting_rules.when_busy = kSkip;
  if (chosen.settings.is("when_busy", "parallel")) plan.meeting_rules.when_busy = kParallel;
}

void Planner::read_data(Settings& top, Plan& plan) {
  Node given = top.node("data");
  if (const Node* format = given.find("format")) {
    if (given.find("name") != nullptr)
      throw InputError(format->where, "data takes a name or a format, not both");
    given.find("format")->key = "name";
  }
  auto data = catalog_->datasets.choose(named_by_default(given, "fashion-mnist"), "data");
  const auto partition =
      catalog_->partitions.choose(data.settings.node("partition"), "data.partition");
  data.settings.resolve("partition", partition.settings.resolved());
  top.resolve("data", data.settings.resolved());

  Node unpartitioned = data.settings.resolved();
  unpartitioned.erase("partition");
  auto& dataset = datasets_[to_flow_yaml(unpartitioned)];
  if (!dataset) {
    Dataset loaded = (*data.maker)(data.settings);
    prepare(loaded, data.settings);
    dataset = std::make_shared<const Dataset>(std::move(loaded));
  }
  plan.problem.data = dataset;
  plan.inputs.insert(dataset->inputs.begin(), dataset->inputs.end());
}

void Planner::read_problem(Settings& top, Plan& plan) {
  auto model = catalog_->models.choose(named_by_default(top.node("model"), "2nn"), "model");
  read_data(top, plan);
  const Dataset& data = *plan.problem.data;
  const std::string key =
      text("{} {} {} {} {}", to_flow_yaml(model.settings.resolved()), data.shape.channels,
           data.shape.height, data.shape.width, data.classes);
  try {
    if (!architectures_.contains(key))
      architectures_[key] = (*model.maker)(model.settings, data.shape, data.classes);
  } catch (const std::invalid_argument& error) {
    top.fail("model", text("does not suit this data: {}", error.what()));
  }
  plan.problem.architecture = architectures_.at(key);
  read_start(model.settings, *catalog_, plan);
  top.resolve("model", model.settings.resolved());
}

void Planner::read_devices(Settings& top, Plan& plan) const {
  const bool is_natural = top.node("data").find("partition")->find("kind")->is("natural") &&
                          !plan.problem.data->users.empty();
  plan.devices = std::make_shared<const DeviceTable>(
      top.node("devices"),
      DeviceTable::Surroundings{
          .catalog = catalog_,
          .data = plan.problem.data.get(),
          .largest_size = plan.problem.architecture.largest_size(),
          .seed = plan.problem.seed,
          .devices_in_trace = is_natural ? static_cast<int>(plan.problem.data->users.size())
                                         : plan.contacts->devices(),
          .districts = plan.contacts->districts(),
          .strategy = top.node("strategy"),
          .train = top.node("train"),
          .partition = *top.node("data").find("partition")});
  Node resolved = plan.devices->resolved();
  resolved.where = top.node("devices").where;
  top.resolve("devices", std::move(resolved));
  plan.inputs.insert(plan.devices->inputs().begin(), plan.devices->inputs().end());
  plan.problem.examples_of = [devices = plan.devices](DeviceId id) {
    if (id < devices->count()) return devices->examples(id);
    ExampleIds pooled;
    for (DeviceId each = 0; each < id; ++each) {
      if (devices->strategy(each).maker->pools_data)
        std::ranges::copy(devices->examples(each), std::back_inserter(pooled));
    }
    return pooled;
  };
}

}  // namespace starling
