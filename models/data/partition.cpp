#include "models/data/partition.h"

#include <algorithm>
#include <numeric>

#include "sim/log.h"
#include "sim/random.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

Partition make_iid(const Settings& settings, const PartitionContext& context) {
  const std::int64_t available = context.data->train.size();
  const std::int64_t members = context.members;
  const std::int64_t used =
      settings.has("examples") ? settings.integer("examples") * members : available;
  if (used > available) {
    settings.fail("examples", text("times {} devices is more than the {} training examples; "
                                   "'kind: labels' lets devices share examples",
                                   members, available));
  }
  if (used < members) {
    log_warning(text("{} devices share {} training examples, so some have none", members, used));
  }
  const auto order = std::make_shared<ExampleIds>(available);
  std::iota(order->begin(), order->end(), 0);
  Random(random_key(context.seed, "iid partition")).shuffle(*order);
  return [=](int member, DeviceId /*device*/) {
    return ExampleIds(order->begin() + (used * member / members),
                      order->begin() + (used * (member + 1) / members));
  };
}

Partition make_labels(const Settings& settings, const PartitionContext& context) {
  const Dataset* data = context.data;
  const Node& given = settings.node("labels");
  Labels pool(data->classes);
  std::iota(pool.begin(), pool.end(), 0);
  if (given.is_list()) pool = read_labels(given, *data, settings.path("labels"));
  auto held = static_cast<int>(pool.size());
  if (!given.is_list()) {
    const Parameter count{
        .type = Type::kInteger, .range = {.min = 1, .max = 1.0 * data->classes}, .words = {"all"}};
    const Node value = checked(count, given, settings.path("labels"));
    if (!value.is("all")) held = static_cast<int>(magnitude(count, value));
  }

  const int examples = settings.count("examples");
  const int most_of_one = (examples + held - 1) / held;
  for (const Label label : pool) {
    if (most_of_one <= std::ssize(data->train.by_label[label])) continue;
    settings.fail("examples", text("needs {} examples of label {}, but the data has only {}",
                                   most_of_one, label, data->train.by_label[label].size()));
  }
  return [=, seed = context.seed](int /*member*/, DeviceId device) {
    Random random(random_key(seed, "label partition", device));
    ExampleIds chosen;
    int place = 0;
    for (const int pick : random.sample(static_cast<int>(pool.size()), held)) {
      const ExampleIds& candidates = data->train.by_label[pool[pick]];
      const int share = (examples / held) + (place++ < examples % held ? 1 : 0);
      for (const int index : random.sample(static_cast<int>(candidates.size()), share)) {
        chosen.push_back(candidates[index]);
      }
    }
    return chosen;
  };
}

}  // namespace

Labels read_labels(const Node& list, const Dataset& data, const std::string& path) {
  if (!list.is_list() || list.items.empty()) {
    throw InputError(list.where, path + " must be a list of at least one label, such as [0, 1]");
  }
  const Parameter label{.type = Type::kInteger, .range = {.max = data.classes - 1.0}};
  Labels labels;
  for (const Node& item : list.items) {
    labels.push_back(static_cast<Label>(read_number(label, item, "a label in " + path)));
  }
  std::ranges::sort(labels);
  if (const auto twice = std::ranges::adjacent_find(labels); twice != labels.end()) {
    throw InputError(list.where, text("{} lists label {} twice", path, *twice));
  }
  return labels;
}

PartitionRegistry builtin_partitions() {
  using enum Type;
  PartitionRegistry registry("partition", "kind");
  registry.add(
      {.name = "iid",
       .summary = "Shuffles the training set and deals it out evenly; no example is shared.",
       .parameters = {{"examples", kInteger, kUnset,
                       "For each device; if not given, all are dealt out.", kCount}}},
      make_iid);
  registry.add(
      {.name = "labels",
       .summary = "Each device draws its examples from some labels, in equal numbers and "
                  "independently of other devices.",
       .parameters =
           {{"labels", kStructure, "all", "'all', a list, or a count for each device to draw."},
            {"examples", kInteger, kRequired, "Give the examples of each device.", {.max = 1e9}}}},
      make_labels);
  return registry;
}

}  // namespace starling
