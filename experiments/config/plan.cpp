#include "experiments/config/plan.h"

#include <filesystem>
#include <utility>

#include "experiments/config/consistency.h"
#include "experiments/config/schemas.h"
#include "sim/text/files.h"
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

Settings read_section(Settings& top, const std::string& name) {
  Settings section(top.node(name), section_schema(name), name);
  Node resolved = section.resolved();
  top.resolve(name, std::move(resolved));
  return section;
}

/// The number in "float32".
int bits_of(const std::string& type) { return std::stoi(type.substr(5)); }

void read_network(Settings& top, Plan& plan) {
  const Settings network = read_section(top, "network");
  plan.network = {network.number("bandwidth"), network.time("latency"), network.number("loss")};
  plan.full_bits = bits_of(network.text("precision"));
  const Settings server = read_section(top, "server");
  plan.server_capacity = {server.number("uplink"), server.number("downlink")};
}

void read_schedule(Settings& top, Plan& plan) {
  const Settings evaluate = read_section(top, "evaluate");
  if (evaluate.has("every")) plan.evaluate_every = evaluate.time("every");
  if (evaluate.has("every_rounds")) plan.evaluate_every_rounds = evaluate.integer("every_rounds");
  if (evaluate.has("per_label")) plan.problem.test_examples_per_label = evaluate.count("per_label");
  const Settings stop = read_section(top, "stop");
  if (stop.has("time")) plan.stop_time = stop.time("time");
  if (stop.has("rounds")) plan.stop_rounds = stop.integer("rounds");
  if (stop.has("accuracy")) plan.stop_accuracy = stop.number("accuracy");
}

void read_runtime(Settings& top, Plan& plan) {
  const Settings runtime = read_section(top, "runtime");
  if (!is_device_name(runtime.text("device"))) {
    runtime.fail("device", "must be auto, cpu, cuda or cuda:N");
  }
  plan.compute = {.device = runtime.text("device"),
                  .number_bits = bits_of(runtime.text("dtype")),
                  .tuned_kernels = runtime.is("kernels", "tuned"),
                  .pack_messages = runtime.flag("pack_messages")};
  if (!runtime.is("threads", "auto")) plan.threads = runtime.count("threads");
  if (runtime.has("memory_limit")) plan.memory_limit = runtime.number("memory_limit");
  const Settings output = read_section(top, "output");
  plan.write_transfers = output.flag("transfers");
  plan.write_models = output.flag("models");
  plan.write_unevaluated_devices = output.is("devices", "all");
}

/// Files count by their content, so that a run has the same fingerprint in any folder.
void replace_paths_by_hashes(Node& node, const std::map<std::string, std::string>& inputs) {
  if (const auto input = inputs.find(node.text); input != inputs.end()) node.text = input->second;
  for (Node& item : node.items) replace_paths_by_hashes(item, inputs);
}

std::string fingerprint_of(const Plan& plan) {
  Node decisive = plan.resolved;
  for (const char* key : {"name", "runtime", "output"}) decisive.erase(key);
  decisive.find("data")->erase("path");
  replace_paths_by_hashes(decisive, plan.inputs);
  std::string described = text("{} {}", to_flow_yaml(decisive), plan.compute.number_bits);
  for (const auto& [name, hash] : plan.problem.data->inputs) described += " " + hash;
  return sha256(described);
}

}  // namespace

std::string Plan::node_name(DeviceId id) const {
  return id == server_id() ? "server" : std::to_string(id);
}

bool Plan::is_evaluated(DeviceId id) const {
  return id == server_id() || devices->strategy(id).maker->is_evaluated;
}

ContactSchedule Plan::open_contacts() const {
  return contacts->open({problem.seed, devices->count(), stop_time, has_server()});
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
    top.resolve("strategy",
                catalog_->strategies.choose(top.node("strategy"), "strategy").settings.resolved());
  }
  Settings train(top.node("train"), train_schema(), "train");
  read_train(train, catalog_->optimizers);

  read_contacts(top, plan);
  read_problem(top, plan);
  read_devices(top, plan);
  top.resolve("train", train.resolved());
  plan.resolved = top.resolved();
  settle_consistency(plan);
  plan.fingerprint = fingerprint_of(plan);
  return plan;
}

void Planner::read_contacts(Settings& top, Plan& plan) {
  const auto chosen = catalog_->contacts.choose(top.node("contacts"), "contacts");
  top.resolve("contacts", chosen.settings.resolved());
  auto& contacts = contacts_[to_flow_yaml(chosen.settings.resolved())];
  if (!contacts) contacts = (*chosen.maker)(chosen.settings);
  plan.contacts = contacts;
  plan.inputs.merge(contacts->inputs());

  using enum MeetingRules::WhenBusy;
  plan.meeting_rules.hold_whole_contact = chosen.settings.is("hold", "contact");
  if (chosen.settings.is("when_busy", "skip")) plan.meeting_rules.when_busy = kSkip;
  if (chosen.settings.is("when_busy", "parallel")) plan.meeting_rules.when_busy = kParallel;
}

void Planner::read_problem(Settings& top, Plan& plan) {
  const auto model = catalog_->models.choose(named_by_default(top.node("model"), "2nn"), "model");
  top.resolve("model", model.settings.resolved());
  auto data =
      catalog_->datasets.choose(named_by_default(top.node("data"), "fashion-mnist"), "data");
  const auto partition =
      catalog_->partitions.choose(data.settings.node("partition"), "data.partition");
  data.settings.resolve("partition", partition.settings.resolved());
  top.resolve("data", data.settings.resolved());

  Node unpartitioned = data.settings.resolved();
  unpartitioned.erase("partition");
  auto& dataset = datasets_[to_flow_yaml(unpartitioned)];
  if (!dataset) dataset = std::make_shared<const Dataset>((*data.maker)(data.settings));
  plan.problem.data = dataset;
  plan.inputs.insert(dataset->inputs.begin(), dataset->inputs.end());

  try {
    plan.problem.architecture = (*model.maker)(model.settings, dataset->shape, dataset->classes);
  } catch (const std::invalid_argument& error) {
    top.fail("model", text("does not suit this data: {}", error.what()));
  }
  plan.problem.init = model.settings.is("init", "glorot") ? Init::kGlorot : Init::kTorch;
}

void Planner::read_devices(Settings& top, Plan& plan) const {
  plan.devices = std::make_shared<const DeviceTable>(
      top.node("devices"),
      DeviceTable::Surroundings{.catalog = catalog_,
                                .data = plan.problem.data.get(),
                                .largest_size = plan.problem.architecture.largest_size(),
                                .seed = plan.problem.seed,
                                .devices_in_trace = plan.contacts->devices(),
                                .strategy = top.node("strategy"),
                                .train = top.node("train"),
                                .partition = *top.node("data").find("partition")});
  Node resolved = plan.devices->resolved();
  resolved.where = top.node("devices").where;
  top.resolve("devices", std::move(resolved));
  plan.problem.examples_of = [devices = plan.devices](DeviceId id) {
    return devices->examples(id);
  };
}

}  // namespace starling
