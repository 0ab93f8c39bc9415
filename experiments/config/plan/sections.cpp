#include "experiments/config/plan/sections.h"

#include <cmath>
#include <numeric>

#include "experiments/cluster/machine.h"
#include "experiments/config/plan/plan.h"
#include "experiments/config/schemas.h"
#include "models/data/sets/published.h"
#include "models/data/splits/further_sets.h"
#include "models/data/tables/data_table.h"
#include "models/data/task_setting.h"
#include "sim/base/mapped_memory.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Reads the map at `key`, in which some of a section's own keys have other values.
Settings read_variation(Settings& section, const std::string& name, const char* key,
                        const std::vector<std::string>& varied) {
  Schema schema;
  for (Parameter parameter : section_schema(name)) {
    if (std::ranges::count(varied, parameter.name) == 0) continue;
    parameter.fallback = section.text(parameter.name);
    schema.push_back(std::move(parameter));
  }
  Settings variation(section.node(key), schema, section.path(key));
  if (section.has(key)) section.resolve(key, variation.resolved());
  return variation;
}

NetworkSettings links_of(const Settings& settings) {
  return {settings.number("bandwidth"), settings.time("latency"), settings.number("loss")};
}

NodeCapacity capacity_in(const Settings& settings) {
  return {settings.number("uplink"), settings.number("downlink")};
}

/// The place of a choice's word among `words`, as an enumerator.
template <class Enum>
Enum choice_of(const Settings& settings, const char* key, const std::vector<std::string>& words) {
  return static_cast<Enum>(std::ranges::find(words, settings.text(key)) - words.begin());
}

void read_output(Settings& top, Plan& plan) {
  const Settings output = read_section(top, "output");
  plan.output.transfers = output.flag("transfers");
  plan.output.contacts = output.flag("contacts");
  plan.output.timeline = output.flag("timeline");
  plan.output.tensorboard = output.flag("tensorboard");
  plan.output.replay = output.flag("replay");
  plan.output.models = output.flag("models");
  plan.output.partition = output.flag("partition");
  plan.output.checkpoint_every = output.time("checkpoint_every");
  plan.output.most_final_state = std::int64_t{64} << 20U;
  if (output.has("final_state"))
    plan.output.most_final_state =
        output.flag("final_state") ? std::numeric_limits<std::int64_t>::max() : 0;
}

void read_pretraining(Settings& model, const Catalog& catalog, Plan& plan) {
  const Dataset& data = *plan.problem.data;
  const Parameter examples{"examples", Type::kInteger, kRequired,
                           "Give how many to draw from the training set.",
                           from_to(1, static_cast<double>(data.train.usable().size()))};
  Settings settings(model.node("pretrain"), Schema{examples} + train_schema(),
                    model.path("pretrain"));
  Labels all(data.classes);
  std::iota(all.begin(), all.end(), 0);
  plan.world.pretraining = {
      {kNobody, all, settings.integer("examples")},
      read_train(settings, catalog.optimizers, catalog.schedules, catalog.losses)};
  model.resolve("pretrain", settings.resolved());
}

}  // namespace

Settings read_section(Settings& top, const std::string& name) {
  Settings section(top.node(name), section_schema(name), name);
  top.resolve(name, section.resolved());
  return section;
}

Node named_by_default(Node given, const std::string& name) {
  if (given.is_null()) return Node::string(name, given.where);
  if (given.is_map() && given.find("name") == nullptr)
    given.set("name", Node::string(name, given.where));
  return given;
}

void read_network(Settings& top, const Catalog& catalog, Plan& plan) {
  Federation& federation = plan.world.federation;
  Settings network = read_section(top, "network");
  plan.world.network = links_of(network);
  federation.backhaul =
      links_of(read_variation(network, "network", "backhaul", {"bandwidth", "latency", "loss"}));
  read_radio(network, catalog, plan.world);
  top.resolve("network", network.resolved());
  plan.world.full_bits =
      std::stoi(network.text("precision").substr(std::string_view("float").size()));
  Settings server = read_section(top, "server");
  federation.server_capacity = capacity_in(server);
  if (server.has("step_time")) federation.server_step_time = server.time("step_time");
  if (server.has("speed")) federation.server_speed = server.number("speed");
  federation.edge_capacity =
      capacity_in(read_variation(server, "server", "edge", {"uplink", "downlink"}));
  top.resolve("server", server.resolved());
}

void read_runtime(Settings& top, Plan& plan) {
  const Settings runtime = read_section(top, "runtime");
  if (!is_device_name(runtime.text("device"))) runtime.fail("device", kDeviceRule);
  plan.compute = {.device = runtime.text("device"),
                  .number = choice_of<ComputeSettings::Number>(
                      runtime, "dtype", {"float32", "float64", "float16", "bfloat16"}),
                  .memory = choice_of<ComputeSettings::Memory>(
                      runtime, "memory", {"auto", "device", "pinned", "host"}),
                  .batched = runtime.flag("batch"),
                  .tf32 = runtime.flag("tf32"),
                  .tuned_kernels = runtime.is("kernels", "tuned"),
                  .pack_messages = runtime.flag("pack_messages")};
  if (!runtime.is("batch", "auto")) plan.runtime.batch = runtime.flag("batch");
  if (!runtime.is("batch_memory", "auto"))
    plan.runtime.batch_memory = runtime.number("batch_memory");
  if (!runtime.is("side_by_side", "auto"))
    plan.runtime.side_by_side = runtime.count("side_by_side");
  if (!runtime.is("threads", "auto")) plan.runtime.threads = runtime.count("threads");
  if (runtime.has("memory_limit")) plan.runtime.memory_limit = runtime.number("memory_limit");
  if (runtime.has("spill")) plan.runtime.spill = runtime.text("spill");
  plan.runtime.rank_timeout = runtime.time("rank_timeout");
  read_output(top, plan);
}

void read_faults(Settings& top, Plan& plan) {
  if (!top.has("faults")) return;
  const Settings faults = read_section(top, "faults");
  plan.world.fault = {
      choice_of<Fault::Kind>(faults, "kind", {"", "flip-labels", "flip-signs", "noise"}),
      faults.number("scale")};
  const TaskKind task = plan.problem.data->task;
  if (faults.number("share") > 0 && faults.is("kind", "flip-labels") &&
      task != TaskKind::kClassification) {
    faults.fail("kind", text("cannot be flip-labels, which needs one label an example, for task: "
                             "{}; use flip-signs or noise",
                             name_of(task)));
  }
  const int devices = plan.world.devices->count();
  const auto count = static_cast<int>(std::lround(faults.number("share") * devices));
  if (count == 0 && faults.number("share") > 0)
    faults.fail("share", text("of {} devices is nobody", devices));
  for (const DeviceId id : Random(random_key(plan.problem.seed, "faults")).sample(devices, count))
    plan.world.faulty.insert(id);
}

void fit_runtime_to_data(const Settings& top, Plan& plan) {
  const Dataset& data = *plan.problem.data;
  const std::int64_t largest =
      std::max<std::int64_t>({data.classes, data.train.size(), data.test.size()}) - 1;
  int needed = 8;
  while (largest >= std::int64_t{1} << static_cast<unsigned>(needed - 1)) needed *= 2;
  const Node& type = *top.node("runtime").find("int_type");
  plan.compute.integer_bits =
      type.is("auto") ? needed : std::stoi(type.text.substr(std::string_view("int").size()));
  if (plan.compute.integer_bits < needed) {
    throw InputError(
        type.where,
        text(
            "runtime.int_type is {}, but labels and example indices go up to {}; use int{} or auto",
            type.text, largest, needed));
  }
  const std::string devices = top.node("output").find("devices")->text;
  plan.evaluation.lists_unevaluated_devices =
      devices == "all" || (devices == "auto" && plan.world.devices->count() <= 10'000);
}

void read_start(Settings& model, const Catalog& catalog, Plan& plan) {
  const auto read_file = [&](const char* key) {
    try {
      std::string bytes = read_bytes(model.text(key), std::size_t{8} << 30U);
      plan.provenance.inputs[model.text(key)] = sha256(bytes);
      return bytes;
    } catch (const InputError& error) {
      model.fail(
          key, text("must be torch, glorot, saved or a safetensors file, but is {}", error.what()));
    }
  };
  plan.problem.init = model.is("init", "glorot") ? Init::kGlorot : Init::kTorch;
  if (starts_from_a_file(model)) {
    plan.problem.stored = std::make_shared<StoredWeights>(
        from_safetensors(read_file("init"), plan.problem.architecture, model.text("init")));
  }
  if (model.has("pretrain") && model.has("freeze")) {
    model.fail("pretrain",
               "would leave the frozen tensors as they were drawn; pretrain in one run, and give "
               "its saved model to another as model.init");
  }
  if (model.has("pretrain")) read_pretraining(model, catalog, plan);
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
  resolve_label_column(data.settings);
  resolve_further_sets(data.settings);
  top.resolve("data", data.settings.resolved());

  const Settings settings = with_task(
      data.settings, catalog_->datasets.parameters_of(*data.description), top.node("task"));
  Node unpartitioned = settings.resolved();
  unpartitioned.erase("partition");
  if (data.settings.has("local_test"))
    plan.evaluation.local_test = data.settings.number("local_test");
  const auto& dataset = datasets_.get(to_flow_yaml(unpartitioned), [&] {
    constexpr double kLargeData = 1 << 30;
    const MappedAllocations mapped(
        cache_folder(),
        std::min(kLargeData, plan.runtime.memory_limit.value_or(machine_memory()) / 4));
    Dataset loaded = (*data.maker)(settings);
    prepare(loaded, settings);
    return std::make_shared<const Dataset>(std::move(loaded));
  });
  plan.problem.data = dataset;
  plan.provenance.inputs.insert(dataset->inputs.begin(), dataset->inputs.end());
}

}  // namespace starling
