#include "devices/privacy/protection_choice.h"

#include "devices/federation/synchronous_server.h"
#include "devices/privacy/masked_upload.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr const char* kSecureKey = "secure_aggregation";
/// A message has room for so many fields, and each neighbour's id is one.
constexpr int kMostNeighbours = 65'000;

Settings secure_settings_of(const Settings& strategy) {
  using enum Type;
  const Node& given = strategy.node(kSecureKey);
  return {given.is_map() ? given : Node{.where = given.where},
          {{"neighbours", kInteger, "all", "", {.min = 1, .max = kMostNeighbours}, {"all"}},
           {"threshold", kInteger, kUnset, "", {.min = 2, .max = kMostNeighbours}},
           {"range", kNumber, kUnset, "", kPositive}},
          strategy.path(kSecureKey)};
}

bool asks_for_secure_aggregation(const Settings& strategy) {
  if (!strategy.has(kSecureKey) || !strategy.declares(RoundSum::parameters().front())) return false;
  const Node& given = strategy.node(kSecureKey);
  return given.is_map() ||
         checked({.type = Type::kFlag}, given, strategy.path(kSecureKey)).is("true");
}

SecureAggregationParameters read_secure_aggregation(Settings& strategy, const Privacy& privacy) {
  const Settings given = secure_settings_of(strategy);
  strategy.resolve(kSecureKey, given.resolved());
  // A clipped change has no number beyond its norm, but for rounding.
  const double usual_range =
      std::max(8.0, privacy.level == Privacy::Level::kClient ? 2 * privacy.clip : 0);
  SecureAggregationParameters settings{
      .neighbours = given.is("neighbours", "all") ? kMostNeighbours : given.count("neighbours"),
      .range = given.has("range") ? given.number("range") : usual_range,
      .cuts_off = given.has("range"),
      .rounds_towards_zero = privacy.level == Privacy::Level::kClient};
  if (given.has("threshold")) settings.threshold = given.count("threshold");
  if (settings.threshold > settings.neighbours + 1)
    given.fail("threshold", text("is more than the {} shares that a client and its neighbours hold",
                                 settings.neighbours + 1));
  return settings;
}

}  // namespace

Schema RoundSum::parameters() {
  return {
      {.name = kSecureKey,
       .type = Type::kStructure,
       .help =
           "The server sees only the sum of the uploads, by SecAgg+. Give true, or a map of "
           "neighbours (that each client masks with; all), threshold (the shares that recover a "
           "mask; a majority) and range (at which each number of a change is cut off). Without a "
           "range, a number beyond 8 fails the run.",
       .reader = "round sums"}};
}

std::vector<DeliveryStage> read_protections(Settings& strategy, const Privacy& privacy,
                                            SharedChoices& choices) {
  std::vector<DeliveryStage> stages;
  if (privacy.level == Privacy::Level::kClient) {
    stages.push_back(
        sender_stage(DeliveryStage::Place::kClip, [limit = privacy.clip](Departure& leaving) {
          if (leaving.part.is_change && !leaving.sender->is_server())
            leaving.part.numbers = protection::clipped(leaving.part.numbers, limit);
        }));
  }
  if (!asks_for_secure_aggregation(strategy)) return stages;
  const SecureAggregationParameters parameters = read_secure_aggregation(strategy, privacy);
  stages.push_back(masking_stage(parameters));
  choices.make_client_halves.emplace_back(make_key_holder);
  choices.make_round_sum = [=](SynchronousServer& server) {
    return std::make_unique<SecureSum>(server, parameters);
  };
  return stages;
}

void default_to_poisson(Chosen<Strategy>& strategy, const Privacy& privacy) {
  Settings& settings = strategy.settings;
  const std::optional<RoundParameters> rounds = rounds_of(strategy);
  if (privacy.level == Privacy::Level::kClient && rounds && !strategy.maker->make_selector &&
      settings.declares(selection_parameter().front()) && !settings.has("selection") &&
      rounds->over_selection == 0 && (rounds->fraction || rounds->clients_per_round))
    settings.resolve("selection", Node::string("poisson", settings.resolved().where));
}

void check_secure_aggregation(const Chosen<Strategy>& strategy, const SharedChoices& choices,
                              int clients) {
  if (!choices.make_round_sum) return;
  const auto refuse = [&](bool condition, const std::string& reason) {
    if (condition) strategy.settings.fail(kSecureKey, reason);
  };
  const std::string need = need_for_single_uploads(strategy, choices);
  refuse(!need.empty(), need);
  refuse(choices.uplink.has_value(),
         "quantizes and masks each upload, so it takes no uplink codec");
  refuse(!choices.delivery.on_arrival.empty(),
         "hides each upload, so no stage can have a receiver's half");
  const int in_a_round = RoundParameters(strategy.settings).size(clients);
  refuse(in_a_round < 2, "needs at least 2 clients in a round");
  const Settings given = secure_settings_of(strategy.settings);
  if (given.has("threshold") && given.count("threshold") > in_a_round)
    given.fail(
        "threshold",
        text("is more than the {} clients of a round, so every round would fail", in_a_round));
}

std::string need_for_single_uploads(const Chosen<Strategy>& strategy,
                                    const SharedChoices& choices) {
  if (!strategy.maker->takes_only_the_mean || strategy.maker->arrange_servers ||
      !rounds_of(strategy))
    return text(
        "needs one server that uses only the mean of a round's changes, which {} does not have",
        strategy.name());
  if (choices.aggregator.kind != AggregationRule::Kind::kMean)
    return text("needs the mean, but the aggregator {} must see single changes",
                strategy.settings.node("aggregator").find("name")->text);
  return "";
}

}  // namespace starling
