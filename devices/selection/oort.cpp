#include <algorithm>
#include <cmath>
#include <numeric>

#include "devices/selection/selectors.h"

namespace starling {
namespace {

double quantile_of(std::vector<double> values, double share) {
  const auto place = std::min(static_cast<std::int64_t>(share * static_cast<double>(values.size())),
                              std::ssize(values) - 1);
  std::ranges::nth_element(values, values.begin() + place);
  return values[place];
}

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
    const std::vector<DeviceId> askable = co_await server().pool().all_askable();
    read_losses();
    pace();
    std::vector<DeviceId> tried;
    std::map<DeviceId, double> untried;
    for (const DeviceId client : askable) {
      const Profile& profile = server().pool().profile_of(client);
      if (known_.contains(client)) {
        tried.push_back(client);
      } else if (profile.examples() > 0) {
        // Fast ones are tried first. The nanosecond gives equal chances where steps take no time.
        untried[client] = 1 / static_cast<double>(std::max<Time>(
                                  profile.step_time_for(server().model().layout()), 1));
      }
    }
    const double exploration =
        std::max(settings_.number("exploration") *
                     std::pow(settings_.number("exploration_decay"), server().round()),
                 std::min(settings_.number("min_exploration"), settings_.number("exploration")));
    // Rounding at random keeps the share right when few are chosen at a time.
    const int explored = std::max(static_cast<int>((exploration * count) + random.uniform()),
                                  count - static_cast<int>(tried.size()));
    std::vector<DeviceId> chosen = draw_by_weight(untried, explored, Random(random.bits()));
    std::ranges::copy(exploit(tried, count - static_cast<int>(chosen.size()), random),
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
    record.took = reply.message ? took : std::max(record.took, took);
    record.last_round = server().round() + 1;
    if (reply.message && !reply.message->lazy_fields.empty())
      unread_.emplace_back(reply.from, reply.message->lazy_fields.back());
  }

  void read_losses() {
    for (const auto& [client, loss] : std::exchange(unread_, {})) {
      Record& record = known_.at(client);
      record.utility = static_cast<double>(server().pool().profile_of(client).examples()) *
                       server().read_number(loss);
      gained_in_this_window_ += *record.utility;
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

  std::map<DeviceId, double> utilities_of(const std::vector<DeviceId>& clients) const {
    constexpr double kOutliersAbove = 0.95;
    std::vector<double> statistical;
    std::vector<double> times;
    for (const auto& [client, record] : known_) {
      if (record.utility) statistical.push_back(*record.utility);
      times.push_back(static_cast<double>(record.took));
    }
    if (statistical.empty()) statistical.push_back(0);
    const auto [least, most] = std::ranges::minmax(statistical);
    const double cap = quantile_of(statistical, kOutliersAbove);
    const double usual = std::reduce(statistical.begin(), statistical.end()) /
                         static_cast<double>(statistical.size());
    const double preferred = quantile_of(times, share_in_time_);
    // Before the second round ends, ln R would give a client of the least utility no chance at all.
    const double log_round =
        std::log(static_cast<double>(std::max<std::int64_t>(server().round() + 1, 2)));
    std::map<DeviceId, double> utilities;
    for (const DeviceId client : clients) {
      const Record& record = known_.at(client);
      const double capped = std::min(record.utility.value_or(usual), cap);
      const double scaled = most > least ? (capped - least) / (most - least) : 1;
      const double neglect = std::sqrt(0.1 * log_round / static_cast<double>(record.last_round));
      const auto took = static_cast<double>(record.took);
      const double lateness = took > preferred ? std::max(preferred, 1.0) / took : 1;
      utilities[client] = (scaled + neglect) * std::pow(lateness, settings_.number("alpha"));
    }
    return utilities;
  }

  /// It draws by utility among those that come close to the best `count`.
  std::vector<DeviceId> exploit(const std::vector<DeviceId>& clients, int count,
                                Random random) const {
    if (clients.empty() || count <= 0) return {};
    std::map<DeviceId, double> utilities = utilities_of(clients);
    std::vector<double> ranked;
    for (const auto& [client, utility] : utilities) ranked.push_back(utility);
    std::ranges::sort(ranked, std::greater());
    const double least =
        settings_.number("cutoff") * ranked[std::min<std::size_t>(count, ranked.size()) - 1];
    std::erase_if(utilities, [least](const auto& entry) { return entry.second < least; });
    return draw_by_weight(utilities, count, random);
  }

  Settings settings_;
  std::map<DeviceId, Record> known_;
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
        {"alpha",
         kNumber,
         "2",
         "The exponent of the penalty for taking more than the preferred time.",
         {.max = 10}},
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
