#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include "models/data/partitions/partition.h"
#include "models/data/task_setting.h"
#include "sim/base/log.h"
#include "sim/base/random.h"
#include "sim/contacts/device_names.h"
#include "sim/contacts/roster.h"
#include "sim/io/decoding.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"
#include "sim/io/tables/headed_table.h"

namespace starling {
namespace {

Partition make_iid(const Settings& settings, const PartitionContext& context) {
  const auto order = std::make_shared<ExampleIds>(context.data->train.usable());
  const std::int64_t available = std::ssize(*order);
  const std::int64_t members = context.members;
  const std::int64_t used =
      settings.has("examples") ? settings.integer("examples") * members : available;
  if (used > available) {
    settings.fail(
        "examples",
        text(
            "times {} devices is more than the {} training examples{}", members, available,
            has_class_labels(*context.data) ? "; 'kind: labels' lets devices share examples" : ""));
  }
  if (used < members) {
    log_warning(text("{} devices share {} training examples, so some have none", members, used));
  }
  Random(random_key(context.seed, "iid partition")).shuffle(*order);
  return [=](int member, DeviceId /*device*/) {
    return ExampleIds(order->begin() + (used * member / members),
                      order->begin() + (used * (member + 1) / members));
  };
}

/// Cuts `count` by Dirichlet shares among the members that are `open`.
std::vector<std::int64_t> dirichlet_counts(std::int64_t count, double alpha,
                                           const std::vector<bool>& open, Random& random) {
  std::vector<double> shares(open.size(), -std::numeric_limits<double>::infinity());
  for (std::size_t i = 0; i < open.size(); ++i) {
    if (open[i]) shares[i] = random.log_gamma(alpha);
  }
  const double top = std::ranges::max(shares);
  for (double& share : shares) share = std::exp(share - top);
  std::partial_sum(shares.begin(), shares.end(), shares.begin());
  std::vector<std::int64_t> counts;
  std::int64_t dealt = 0;
  for (const double share : shares) {
    const std::int64_t until = std::llround(share / shares.back() * static_cast<double>(count));
    counts.push_back(until - std::exchange(dealt, until));
  }
  return counts;
}

/// Deals each pile by its own shares, and draws again until everyone has `min_examples`.
Partition deal_by_dirichlet(std::vector<ExampleIds> piles, bool balances, const Settings& settings,
                            const PartitionContext& context) {
  const std::int64_t members = context.members;
  const std::int64_t least = settings.integer("min_examples");
  std::int64_t total = 0;
  for (const ExampleIds& pile : piles) total += std::ssize(pile);
  if (least * members > total)
    settings.fail("min_examples",
                  text("times {} devices is more than the {} training examples", members, total));
  const double alpha = settings.number("alpha");
  Random random(random_key(context.seed, "dirichlet partition"));
  const std::int64_t attempts =
      std::clamp<std::int64_t>(10'000'000 / (members * std::ssize(piles)), 1, 10'000);
  for (std::int64_t attempt = 0; attempt < attempts; ++attempt) {
    std::vector<std::vector<std::int64_t>> counts;
    std::vector<std::int64_t> held(members);
    std::vector<bool> open(members, true);
    for (const ExampleIds& pile : piles) {
      counts.push_back(pile.empty() ? std::vector<std::int64_t>(members)
                                    : dirichlet_counts(std::ssize(pile), alpha, open, random));
      for (std::int64_t i = 0; i < members; ++i) {
        held[i] += counts.back()[i];
        open[i] = !balances || held[i] * members < total;
      }
    }
    if (std::ranges::min(held) < least) continue;
    std::vector<ExampleIds> hands(members);
    for (std::size_t pile = 0; pile < piles.size(); ++pile) {
      random.shuffle(piles[pile]);
      auto next = piles[pile].begin();
      for (std::int64_t i = 0; i < members; next += counts[pile][i++])
        hands[i].insert(hands[i].end(), next, next + counts[pile][i]);
    }
    return partition_of_hands(std::move(hands));
  }
  settings.fail("min_examples", text("was not reached by all {} devices in {} draws; lower it, "
                                     "raise alpha, or use fewer devices",
                                     members, attempts));
}

Partition make_shards(const Settings& settings, const PartitionContext& context) {
  require_class_labels(settings, *context.data);
  Random random(random_key(context.seed, "shard partition"));
  ExampleIds sorted;
  for (ExampleIds examples : context.data->train.by_label) {
    random.shuffle(examples);
    sorted.insert(sorted.end(), examples.begin(), examples.end());
  }
  const std::int64_t shards = settings.integer("per_device") * context.members;
  if (shards > std::ssize(sorted))
    settings.fail("per_device", text("times {} devices is more than the {} training examples",
                                     context.members, sorted.size()));
  std::vector<ExampleIds> hands(context.members);
  std::int64_t dealt = 0;
  for (const std::int64_t shard :
       random.sample(static_cast<int>(shards), static_cast<int>(shards))) {
    ExampleIds& hand = hands[dealt++ % context.members];
    hand.insert(hand.end(), sorted.begin() + (std::ssize(sorted) * shard / shards),
                sorted.begin() + (std::ssize(sorted) * (shard + 1) / shards));
  }
  return partition_of_hands(std::move(hands));
}

Partition make_natural(const Settings& settings, const PartitionContext& context) {
  const std::vector<ExampleIds>& users = context.data->train.by_user;
  if (users.empty()) settings.fail("kind", "is natural, but this data has no users");
  if (context.members > std::ssize(users))
    settings.fail("kind", text("is natural for {} devices, but the data has only {} users",
                               context.members, users.size()));
  if (context.members < std::ssize(users))
    log_warning(text("only {} of the data's {} users get a device", context.members, users.size()));
  return [&users](int member, DeviceId /*device*/) { return users[member]; };
}

/// Whether the column has the devices' names, and not the ids that output.partition writes.
bool has_device_names(HeadedTable table, std::size_t column, const Settings& settings,
                      const PartitionContext& context) {
  if (context.roster == nullptr || !context.roster->has_names()) return false;
  if (settings.has("match")) return settings.is("match", "name");
  bool are_names = true;
  bool differ = false;
  while (table.next()) {
    const std::string name = DeviceNames::canonical(table.cell(column));
    const std::int64_t id = parse_integer(name).value_or(kNobody);
    if (id < 0 || id >= context.devices) return true;
    const std::optional<DeviceId> named = context.roster->find(name);
    are_names = are_names && named;
    differ = differ || named != id;
  }
  if (are_names && differ) {
    settings.fail("path",
                  "has numbers that are the names of some devices, and the ids of others; set "
                  "'match: name', or 'match: order' for ids");
  }
  return false;
}

DeviceId device_called(const HeadedTable& table, std::size_t column, const Roster& roster) {
  if (const auto id = roster.find(DeviceNames::canonical(table.cell(column)))) return *id;
  throw InputError(table.where(), "no device is called " + quote(table.cell(column)));
}

Partition make_from_file(const Settings& settings, const PartitionContext& context) {
  const InputFile file(settings, "path");
  if (context.inputs != nullptr) (*context.inputs)[file.path] = file.sha256;
  HeadedTable table(file.content, file.path, {"device", "example"});
  const std::size_t device = *table.find("device");
  const std::size_t example = *table.find("example");
  const ExampleIds usable = context.data->train.usable();
  const auto hands = std::make_shared<std::map<std::int64_t, ExampleIds>>();
  const bool has_names = has_device_names(table, device, settings, context);
  std::int64_t unused = 0;
  while (table.next()) {
    const std::int64_t row = table.index(example, context.data->rows());
    ExampleIds& hand = (*hands)[has_names ? device_called(table, device, *context.roster)
                                          : table.index(device, context.devices)];
    const std::optional<ExampleId> id = context.data->example_at(row);
    if (id && !std::ranges::binary_search(usable, *id))
      throw InputError(table.where(), text("example {} is held out by data.validation", row));
    if (id) hand.push_back(*id);
    unused += id ? 0 : 1;
  }
  if (unused > 0) {
    log_warning(
        text("{}: {} of the rows that it deals out are left out, since data.test_share made them "
             "test examples or no window ends with them; data.test_path keeps test examples apart",
             file.path, unused));
  }
  if (std::ssize(*hands) < context.members)
    log_warning(file.path + ": some devices have no row, and so no examples");
  return [hands](int /*member*/, DeviceId id) {
    return hands->contains(id) ? hands->at(id) : ExampleIds();
  };
}

}  // namespace

void add_dealt_partitions(PartitionRegistry& registry) {
  using enum Type;
  const char* niid = "Li, Diao, Chen and He, Federated learning on non-IID data silos, ICDE 2022";
  const Schema skew{
      {"alpha", kNumber, "0.5", "Lower is more uneven.", {.min = 1e-9, .max = 1e9}},
      {"min_examples", kInteger, "0", "The split is drawn again until every device has this many.",
       from_to(0, 1e9)}};
  registry.add({"iid",
                "Shuffles the training set and deals it out evenly; no example is shared.",
                "",
                {{"examples", kInteger, kUnset, "For each device; if not given, all are dealt out.",
                  kCount}}},
               make_iid);
  registry.add(
      {"dirichlet",
       "Label skew: each label's examples are dealt out by shares drawn from a Dirichlet "
       "distribution.",
       niid,
       skew +
           Schema{{"balance", kFlag, "true",
                   "A device that already holds an even share of the data gets no more labels."}}},
      [](const Settings& settings, const PartitionContext& context) {
        require_class_labels(settings, *context.data);
        return deal_by_dirichlet(context.data->train.by_label, settings.flag("balance"), settings,
                                 context);
      });
  registry.add({"quantity",
                "Quantity skew: the shuffled training set is dealt out by shares drawn from a "
                "Dirichlet distribution.",
                niid, skew},
               [](const Settings& settings, const PartitionContext& context) {
                 return deal_by_dirichlet({context.data->train.usable()}, false, settings, context);
               });
  registry.add({"shards",
                "Sorts the training set by label, cuts it into equal shards, and deals those out.",
                "McMahan et al., Communication-efficient learning of deep networks from "
                "decentralized data, AISTATS 2017",
                {{"per_device", kInteger, "2", "Shards.", kCount}}},
               make_shards);
  registry.add({"natural",
                "One device for each of the data's users, which is the device of that name if the "
                "contacts have names. A user's own test examples give its personal score.",
                "",
                {match_parameter()}},
               make_natural);
  registry.add(
      {"file",
       "A table with the columns device and example, both counted from 0, as "
       "output.partition writes. A device may also go by its name. In your own files, an example "
       "is counted before any is "
       "split off for testing.",
       "",
       {{"path", kPath, kRequired, "Give the file."}, encoding_parameter(), match_parameter()}},
      make_from_file);
}

}  // namespace starling
