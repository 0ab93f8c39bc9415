#include <algorithm>

#include "models/data/partitions/partition.h"
#include "models/data/task_setting.h"
#include "sim/base/log.h"
#include "sim/base/random.h"
#include "sim/contacts/contacts.h"
#include "sim/io/strings.h"

// Two published ways to deal out a training set so that each device sees mostly a few labels.

namespace starling {
namespace {

constexpr int kUsualNoiseLabels = 2;

/// A device's `examples`, in equal numbers from `held` labels of a pool.
class LabelDraw {
 public:
  /// `given` is "all", a list, or a count to draw.
  LabelDraw(const Node& given, const std::string& path, const Settings& settings,
            const Dataset& data)
      : data_(&data), examples_(settings.count("examples")) {
    for (Label label = 0; label < data.classes; ++label) {
      if (!data.train.by_label[label].empty()) pool_.push_back(label);
    }
    if (given.is_list()) pool_ = read_labels(given, data, path);
    held_ = static_cast<int>(pool_.size());
    if (!given.is_list()) {
      const Parameter count{
          .type = Type::kInteger, .range = {.min = 1, .max = 1.0 * held_}, .words = {"all"}};
      const Node value = checked(count, given, path);
      if (!value.is("all")) held_ = static_cast<int>(magnitude(count, value));
    }
    const int most_of_one = (examples_ + held_ - 1) / held_;
    for (const Label label : pool_) {
      if (most_of_one <= std::ssize(data.train.by_label[label])) continue;
      settings.fail("examples", text("needs {} examples of label {}, but the data has only {}",
                                     most_of_one, label, data.train.by_label[label].size()));
    }
  }

  /// Draws the labels now, so that all who use this share them.
  void fix_labels(Random random) {
    random.shuffle(pool_);
    pool_.resize(held_);
  }

  ExampleIds examples(std::uint64_t seed, DeviceId device) const {
    Random random(random_key(seed, "label partition", device));
    ExampleIds chosen;
    int place = 0;
    for (const int pick : random.sample(static_cast<int>(pool_.size()), held_)) {
      const ExampleIds& candidates = data_->train.by_label[pool_[pick]];
      const int share = (examples_ / held_) + (place++ < examples_ % held_ ? 1 : 0);
      for (const int index : random.sample(static_cast<int>(candidates.size()), share))
        chosen.push_back(candidates[index]);
    }
    return chosen;
  }

 private:
  const Dataset* data_;
  int examples_;
  Labels pool_;
  int held_ = 0;
};

Partition make_labels(const Settings& settings, const PartitionContext& context) {
  require_class_labels(settings, *context.data);
  return
      [draw = LabelDraw(settings.node("labels"), settings.path("labels"), settings, *context.data),
       seed = context.seed](int /*member*/, DeviceId device) {
        return draw.examples(seed, device);
      };
}

Partition make_phases(const Settings& settings, const PartitionContext& context) {
  require_class_labels(settings, *context.data);
  const Node& phases = settings.node("phases");
  if (!phases.is_list() || phases.items.empty())
    settings.fail("phases", "must be a list such as [{peers: 100, labels: [2, 3]}]");
  std::vector<LabelDraw> draws;
  std::vector<std::int64_t> ends;
  for (const Node& given : phases.items) {
    const Settings phase(
        given,
        {{"peers", Type::kInteger, kRequired, "Give how many devices it has.", kCount},
         {"labels", Type::kStructure, "all"}},
        text("{}.{}", settings.path("phases"), draws.size()));
    draws.emplace_back(phase.node("labels"), phase.path("labels"), settings, *context.data);
    ends.push_back((ends.empty() ? 0 : ends.back()) + phase.integer("peers"));
  }
  const double noise = settings.number("noise");
  if (noise == 0 && settings.count("noise_labels") != kUsualNoiseLabels)
    settings.fail("noise_labels", "has no effect without noise");
  if (noise > 0)
    draws.emplace_back(settings.node("noise_labels"), settings.path("noise_labels"), settings,
                       *context.data);
  return [=, seed = context.seed](int member, DeviceId device) {
    if (Random(random_key(seed, "noise peers", device)).uniform() < noise)
      return draws.back().examples(seed, device);
    return draws[std::ranges::upper_bound(ends, member % ends.back()) - ends.begin()].examples(
        seed, device);
  };
}

Partition make_districts(const Settings& settings, const PartitionContext& context) {
  require_class_labels(settings, *context.data);
  const Node& labels = settings.node("labels");
  const int districts =
      labels.is_list() ? static_cast<int>(labels.items.size()) : context.districts;
  if (districts == 0)
    settings.fail("labels", "must list each district's labels, unless contacts.districts is set");
  if (context.districts > 0 && districts != context.districts)
    settings.fail("labels", text("has {} entries, for {} districts", districts, context.districts));
  std::vector<LabelDraw> draws;
  for (int district = 0; district < districts; ++district) {
    if (labels.is_list() && !labels.items[district].is_list())
      settings.fail("labels", "must be a count, or a list of lists such as [[0, 1], [2, 3]]");
    draws
        .emplace_back(labels.is_list() ? labels.items[district] : labels, settings.path("labels"),
                      settings, *context.data)
        .fix_labels(Random(random_key(context.seed, "district labels", district)));
  }
  return [=, seed = context.seed, devices = context.devices](int /*member*/, DeviceId device) {
    return draws[district_of(device, devices, districts)].examples(seed, device);
  };
}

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

void add_label_partitions(PartitionRegistry& registry) {
  using enum Type;
  const Parameter examples{
      "examples", kInteger, kRequired, "Give the examples of each device.", {.max = 1e9}};
  registry.add(
      {"labels",
       "Each device draws its examples from some labels, in equal numbers and independently of "
       "other devices.",
       "",
       {{"labels", kStructure, "all", "'all', a list, or a count for each device to draw."},
        examples}},
      make_labels);
  registry.add(
      {"phases",
       "For the peers of a sequence: as labels, but the devices take each phase's labels in turn, "
       "and start again after the last phase.",
       "",
       {{"phases", kStructure, kRequired,
         "Give a list such as [{peers: 100, labels: [2, 3]}, {peers: 50, labels: all}]."},
        examples,
        {"noise", kNumber, "0", "The chance that a peer has random labels instead.", kShare},
        {"noise_labels", kInteger, std::to_string(kUsualNoiseLabels), "How many it then has.",
         kCount}}},
      make_phases);
  registry.add({"districts",
                "As labels, but the devices of one home district share their labels.",
                "",
                {{"labels", kStructure, "2",
                  "A list of labels for each district, or a count for each to draw."},
                 examples}},
               make_districts);
}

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
