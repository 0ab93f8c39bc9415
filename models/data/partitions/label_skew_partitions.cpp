#include <algorithm>
#include "models/data/partitions/partition.h"
#include "models/data/task_setting.h"
#include "sim/base/log.h"
#include "sim/base/random.h"
#include "sim/io/strings.h"

// Two published ways to deal out a training set so that each device sees mostly a few labels.

namespace starling {
namespace {

/// For each label, the members that hold it.
std::vector<std::vector<int>> draw_holders(int members, int classes, int labels_each,
                                           Random& random) {
  std::vector<std::vector<int>> holders(classes);
  for (int member = 0; member < members; ++member) {
    const int first = member % classes;
    holders[first].push_back(member);
    for (const int other : random.sample(classes - 1, labels_each - 1))
      holders[other < first ? other : other + 1].push_back(member);
  }
  return holders;
}

Partition make_label_count(const Settings& settings, const PartitionContext& context) {
  require_class_labels(settings, *context.data);
  const int classes = context.data->classes;
  if (settings.count("labels") > classes)
    settings.fail("labels", text("is more than the data's {} labels", classes));
  Random random(random_key(context.seed, "label count partition"));
  const auto holders = draw_holders(context.members, classes, settings.count("labels"), random);
  if (std::ranges::any_of(holders, &std::vector<int>::empty))
    log_warning("the partition label-count gives some labels to no device");
  std::vector<ExampleIds> hands(context.members);
  for (Label label = 0; label < classes; ++label) {
    ExampleIds pile = context.data->train.by_label[label];
    random.shuffle(pile);
    for (std::size_t place = 0; !holders[label].empty() && place < pile.size(); ++place)
      hands[holders[label][place % holders[label].size()]].push_back(pile[place]);
  }
  return partition_of_hands(std::move(hands));
}

Partition make_label_bias(const Settings& settings, const PartitionContext& context) {
  require_class_labels(settings, *context.data);
  const std::int64_t classes = context.data->classes;
  const std::int64_t members = context.members;
  if (members < classes) {
    settings.fail("kind", text("is label-bias, which needs a device for each of the {} labels, but "
                               "there are {}",
                               classes, members));
  }
  const double bias = settings.number("bias");
  Random random(random_key(context.seed, "label bias partition"));
  std::vector<ExampleIds> hands(members);
  for (const ExampleId example : context.data->train.usable()) {
    std::int64_t group = context.data->train.labels[example];
    if (classes > 1 && random.uniform() >= bias)
      group = (group + 1 + random.below(classes - 1)) % classes;
    const std::int64_t first = group * members / classes;
    hands[first + random.below(((group + 1) * members / classes) - first)].push_back(example);
  }
  return partition_of_hands(std::move(hands));
}

}  // namespace

void add_label_skew_partitions(PartitionRegistry& registry) {
  registry.add(
      {"label-count",
       "Device i holds label i modulo their number, and others drawn at random. Each label's "
       "examples are dealt out evenly among those that hold it.",
       "Li, Diao, Chen and He, Federated learning on non-IID data silos, ICDE 2022",
       {{"labels", Type::kInteger, "2", "That each device holds.", kCount}}},
      make_label_count);
  registry.add(
      {"label-bias",
       "The devices form one group for each label. An example goes to its label's group by some "
       "chance, or else to any other, and there to any device.",
       "Fang, Cao, Jia and Gong, Local model poisoning attacks to Byzantine-robust federated "
       "learning, USENIX Security 2020",
       {{"bias", Type::kNumber, "0.5", "That chance.", kShare}}},
      make_label_bias);
}

}  // namespace starling
