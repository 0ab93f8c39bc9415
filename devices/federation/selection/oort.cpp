#include <algorithm>
#include <boost/multi_index/identity.hpp>
#include <boost/multi_index/ranked_index.hpp>
#include <boost/multi_index_container.hpp>
#include <cmath>

#include "devices/federation/selection/selectors.h"

namespace starling {
namespace {

/// Numbers that come and go.
class Quantiles {
 public:
  void replace(std::optional<double> old, double value) {
    if (old) values_.erase(values_.find(*old));
    values_.insert(value);
    sum_ += static_cast<long double>(value) - old.value_or(0);
  }

  /// These are 0 while there are none.
  double at(double share) const {
    const auto place = static_cast<std::size_t>(share * static_cast<double>(values_.size()));
    return values_.empty() ? 0 : *values_.nth(std::min(place, values_.size() - 1));
  }
  double mean() const { return values_.empty() ? 0 : static_cast<double>(sum_ / values_.size()); }

 private:
  using Ranked = boost::multi_index::ranked_non_unique<boost::multi_index::identity<double>>;

  boost::multi_index_container<double, boost::multi_index::indexed_by<Ranked>> values_;
  long double sum_ = 0;
};

/// Algorithm 1 of the paper. A client that has been tried has the utility
/// (U + √(0.1 ln R / L)) (T / t)^α, where U = n √(mean loss²), scaled to [0, 1] over the clients, R
/// is the round, L the last that it was in, t the time that it then took, and T the preferred time.
/// The last factor applies only if t > T. As in the authors' code, U is capped at its 95th
/// percentile but scaled by its whole range, and a client that has never answered has the mean.
class Oort final : public ClientSelector {
 public:
  Oort(Server& server, Settings settings) : ClientSelector(server), settings_(std::move(settings)) {
    server.pool().after_each_request([this](const Reply& reply, Time took) { hear(reply, took); });
  }

  Task<std::vector<DeviceId>> choose(int count) override {
    Random random(server().draw_key("clients"));
    co_await server().pool().wait_until_any_can_be_asked();
    read_losses();
    pace();
    tried_.update();
    untried_.update();
    const double exploration =
        std::max(settings_.number("exploration") *
                     std::pow(settings_.number("exploration_decay"), server().round()),
                 std::min(settings_.number("min_exploration"), settings_.number("exploration")));
    // Rounding at random keeps the share right when few are chosen at a time.
    const int explored = std::max(static_cast<int>((exploration * count) + random.uniform()),
                                  count - tried_.index().size());
    std::vector<DeviceId> chosen = untried_.draw(explored, first_trait, Random(random.bits()));
    std::ranges::copy(exploit(count - static_cast<int>(chosen.size()), random),
                      std::back_inserter(chosen));
    co_return chosen;
  }

 private:
  struct Record {
    std::optional<double> utility;
    Time took = 0;
    std::int64_t last_round = 0;  ///< Counted from 1.
  };

  /// One that failed or was given up on has its time noted, and keeps the utility that it had, if
  /// any.
  void hear(const Reply& reply, Time took) {
    Record& record = known_[reply.from];
    if (!reply.message) took = std::max(record.took, took);
    times_.replace(record.last_round > 0 ? std::optional<double>(record.took) : std::nullopt,
                   static_cast<double>(took));
    record.took = took;
    record.last_round = server().round() + 1;
    if (reply.message && !reply.message->lazy_fields.empty())
      unread_.emplace_back(reply.from, reply.message->lazy_fields.back());
  }

  void read_losses() {
    for (const auto& [client, loss] : std::exchange(unread_, {})) {
      Record& record = known_.at(client);
      const double utility = static_cast<double>(server().pool().profile_of(client).examples()) *
                             server().read_number(loss);
      utilities_.replace(std::exchange(record.utility, utility), utility);
      gained_in_this_window_ += utility;
    }
  }

  /// It allows slower clients when a window of rounds has brought less utility than the one before.
  void pace() {
    if (server().round() < window_start_ + settings_.count("pacer_window")) return;
    window_start_ = server().round();
    if (gained_in_this_window_ < gained_in_last_window_)
      share_in_time_ += settings_.number("pacer_step");
    gained_in_last_window_ = std::exchange(gained_in_this_window_, 0);
  }

  std::optional<ClientIndex::Traits> traits_if_untried(DeviceId client) const {
    const Profile& profile = server().pool().profile_of(client);
    if (known_.contains(client) || profile.examples() == 0) return std::nullopt;
    // Fast ones are tried first. The nanosecond gives equal chances where steps take no time.
    const Time step = std::max<Time>(profile.step_time_for(server().model().layout()), 1);
    return ClientIndex::Traits{1 / static_cast<double>(step)};
  }

  /// U, whether U is unknown, -L and -t, since the utility rises with each of these.
  std::optional<ClientIndex::Traits> traits_if_tried(DeviceId client) const {
    if (!known_.contains(client)) return std::nullopt;
    const Record& record = known_.at(client);
    return ClientIndex::Traits{record.utility.value_or(0), record.utility ? 0.0 : 1.0,
                               -static_cast<double>(record.last_round),
                               -static_cast<double>(record.took)};
  }

  ClientIndex::Weight present_utility() const {
    constexpr double kOutliersAbove = 0.95;
    const double least = utilities_.at(0);
    const double most = utilities_.at(1);
    const double cap = utilities_.at(kOutliersAbove);
    const double usual = utilities_.mean();
    const double preferred = times_.at(share_in_time_);
    const double alpha = settings_.number("alpha");
    // Before the second round ends, ln R would give a client of the least utility no chance at all.
    const double log_round =
        std::log(static_cast<double>(std::max<std::int64_t>(server().round() + 1, 2)));
    return [=](const ClientIndex::Traits& traits) {
      const auto [statistical, is_unknown, minus_round, minus_time] = traits;
      const double capped = std::min(std::max(statistical, is_unknown * usual), cap);
      const double scaled = most > least ? (capped - least) / (most - least) : 1;
      const double neglect = std::sqrt(0.1 * log_round / -minus_round);
      const double lateness = -minus_time > preferred ? std::max(preferred, 1.0) / -minus_time : 1;
      return (scaled + neglect) * std::pow(lateness, alpha);
    };
  }

  /// It draws by utility among those that come close to the best `count`.
  std::vector<DeviceId> exploit(int count, Random random) const {
    const ClientIndex& index = tried_.index();
    if (index.size() == 0 || count <= 0) return {};
    const ClientIndex::Weight utility_of = present_utility();
    const DeviceId last_of_the_best = index.heaviest(count, utility_of).back();
    const double least =
        settings_.number("cutoff") * utility_of(index.clients().at(last_of_the_best));
    const auto weight = [&](const ClientIndex::Traits& traits) {
      const double utility = utility_of(traits);
      return utility < least ? 0 : utility;
    };
    return tried_.draw(count, weight, random);
  }

  Settings settings_;
  std::map<DeviceId, Record> known_;
  Quantiles utilities_;
  Quantiles times_;
  AskableClients tried_{server().pool(), [this](DeviceId id) { return traits_if_tried(id); }};
  AskableClients untried_{server().pool(), [this](DeviceId id) { return traits_if_untried(id); }};
  std::vector<std::pair<DeviceId, LazyNumber>> unread_;
  double share_in_time_ = settings_.number("in_time");
  std::int64_t window_start_ = 0;
  double gained_in_this_window_ = 0;
  double gained_in_last_window_ = 0;
};

}  // namespace

void add_oort(SelectorRegistry& registry) {
  using enum Type;
  registry.add(
      {"oort",
       "It tries new clients, and otherwise favours those that reported a high loss and answered "
       "quickly. A chosen client measures its loss on all its data before it trains.",
       "Lai, Zhu, Madhyastha and Chowdhury, Oort, OSDI 2021",
       {{"exploration", kNumber, "0.9",
         "The share of the first round that goes to untried clients.", kShare},
        {"exploration_decay", kNumber, "0.98", "Multiplies that share in each round.", kShare},
        {"min_exploration", kNumber, "0.2", "It falls no lower than this.", kShare},
        {"alpha", kNumber, "2",
         "The exponent of the penalty for taking more than the preferred time.", from_to(0, 10)},
        {"in_time", kNumber, "0.3",
         "The preferred time is at first one that this share of the tried clients keep.", kShare},
        {"pacer_window", kInteger, "20",
         "The rounds whose utility is compared with that of as many before.", kCount},
        {"pacer_step", kNumber, "0.05",
         "The share in time grows by this when the utility has fallen.", kShare},
        {"cutoff", kNumber, "0.95",
         "A client is drawn from if it has this share of the utility of the last of the best.",
         kShare}}},
      [](const Settings& settings) {
        return SelectionRule{
            .make = [settings](Server& server) { return std::make_unique<Oort>(server, settings); },
            .reads_values = true,
            .wants_losses = true};
      });
}

}  // namespace starling
