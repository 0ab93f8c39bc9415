#include "devices/selection/selectors.h"

#include <algorithm>
#include <cmath>

#include "devices/api/synchronous_server.h"

namespace starling {
namespace {

std::map<DeviceId, double> examples_by_client(const ClientPool& pool,
                                              const std::vector<DeviceId>& clients) {
  std::map<DeviceId, double> examples;
  for (const DeviceId client : clients) {
    if (const std::int64_t count = pool.profile_of(client).examples(); count > 0)
      examples[client] = static_cast<double>(count);
  }
  return examples;
}

class PoissonSelector final : public ClientSelector {
 public:
  using ClientSelector::ClientSelector;

  Task<std::vector<DeviceId>> choose(int count) override {
    const RandomKey key = server().draw_key("clients");
    const double share = poisson_share(server(), count);
    std::vector<DeviceId> clients = co_await server().pool().all_askable();
    std::erase_if(clients,
                  [&](DeviceId client) { return Random(subkey(key, client)).uniform() >= share; });
    co_return clients;
  }
};

/// A client's chance is min(1, n_k / s), where the spacing s makes the chances add up to the count.
/// Its change then weighs n_k over that chance (Horvitz and Thompson, 1952), so the mean aims at
/// the same as FedAvg with all clients.
class SelectorByExamples final : public ClientSelector {
 public:
  using ClientSelector::ClientSelector;

  double weight_of(double examples) const override { return std::max(examples, spacing_); }

  Task<std::vector<DeviceId>> choose(int count) override {
    Random random(server().draw_key("clients"));
    const std::vector<DeviceId> askable = co_await server().pool().all_askable();
    const std::map<DeviceId, double> examples = examples_by_client(server().pool(), askable);
    std::vector<std::pair<DeviceId, double>> rest(examples.begin(), examples.end());
    std::ranges::stable_sort(rest, {}, &std::pair<DeviceId, double>::second);
    double total = 0;
    for (const auto& [client, held] : rest) total += held;
    std::vector<DeviceId> chosen;
    for (; !rest.empty() && rest.back().second * count >= total; rest.pop_back(), --count) {
      chosen.push_back(rest.back().first);
      total -= rest.back().second;
    }
    spacing_ = count > 0 ? total / count : 0;
    // The others lie along a line in a random order, and those under evenly spaced marks are taken.
    random.shuffle(rest);
    double to_next_mark = random.uniform() * spacing_;
    for (const auto& [client, held] : rest) {
      to_next_mark -= held;
      if (to_next_mark >= 0 || count == 0) continue;
      chosen.push_back(client);
      to_next_mark += spacing_;
      --count;
    }
    co_return chosen;
  }

 private:
  double spacing_ = 0;
};

/// It draws candidates by their examples, sends them the model, and takes those whose loss on it is
/// highest. As in the paper, their changes count equally.
class PowerOfChoice final : public ClientSelector {
 public:
  PowerOfChoice(Server& server, std::optional<int> candidates)
      : ClientSelector(server), candidates_(candidates) {}

  double weight_of(double /*examples*/) const override { return 1; }

  Task<std::vector<DeviceId>> choose(int count) override {
    Random random(server().draw_key("clients"));
    const std::vector<DeviceId> askable = co_await server().pool().all_askable();
    std::vector<DeviceId> candidates =
        draw_by_weight(examples_by_client(server().pool(), askable),
                       std::max(candidates_.value_or(2 * count), count), Random(random.bits()));
    const LossRequest question{server().model()};
    const auto reports = co_await server().pool().poll<LossReport>(candidates, question,
                                                                   server().deadline_from_now());
    std::map<DeviceId, double> losses;
    for (const auto& [client, report] : reports) losses[client] = server().read_number(report.loss);
    std::erase_if(candidates, [&](DeviceId client) { return !losses.contains(client); });
    random.shuffle(candidates);
    std::ranges::stable_sort(candidates, std::greater(),
                             [&](DeviceId client) { return losses.at(client); });
    candidates.resize(std::min<std::size_t>(candidates.size(), count));
    co_return candidates;
  }

 private:
  std::optional<int> candidates_;
};

}  // namespace

/// Each client's turn comes after an exponential wait whose rate is its weight.
std::vector<DeviceId> draw_by_weight(const std::map<DeviceId, double>& weights, int count,
                                     Random random) {
  std::vector<std::pair<double, DeviceId>> turns;
  for (const auto& [client, weight] : weights) {
    if (weight > 0) turns.emplace_back(-std::log1p(-random.uniform()) / weight, client);
  }
  std::ranges::sort(turns);
  turns.resize(std::min<std::size_t>(turns.size(), count));
  std::vector<DeviceId> drawn;
  for (const auto& [turn, client] : turns) drawn.push_back(client);
  return drawn;
}

Schema selection_parameter() {
  return {{"selection", Type::kStructure, kUnset,
           "How the server chooses clients; by default, uniform. See 'starling list selectors'."}};
}

SelectionRule read_selection(Settings& strategy, const SelectorRegistry& selectors) {
  if (!strategy.has("selection") || !strategy.declares(selection_parameter().front())) return {};
  const auto chosen = selectors.choose(strategy.node("selection"), strategy.path("selection"));
  strategy.resolve("selection", chosen.settings.resolved());
  return (*chosen.maker)(chosen.settings);
}

SelectorRegistry builtin_selectors() {
  SelectorRegistry registry("selector");
  registry.add({"uniform", "Equal chances for all that are online, without replacement."},
               [](const Settings&) { return SelectionRule{select_by<ClientSelector>()}; });
  registry.add(
      {"poisson",
       "Each online client is in a round by a draw of its own, with the chance fraction, or "
       "else clients_per_round over all the clients. So rounds differ in size."},
      [](const Settings&) {
        return SelectionRule{.make = select_by<PoissonSelector>(), .is_poisson = true};
      });
  registry.add(
      {"by-examples",
       "Chances in proportion to the examples that clients hold, without replacement. Their "
       "changes then count equally, but for those of clients that are certain to be chosen."},
      [](const Settings&) { return SelectionRule{select_by<SelectorByExamples>()}; });
  registry.add(
      {"power-of-choice",
       "Candidates are drawn by their examples, get the model, and measure its loss on all their "
       "data. Those with the highest are chosen, and their changes count equally.",
       "Cho, Wang and Joshi, Towards understanding biased client selection in federated learning, "
       "AISTATS 2022",
       {{"candidates", Type::kInteger, kUnset,
         "By default, twice as many as are wanted. They are never fewer than those.", kCount}}},
      [](const Settings& settings) {
        const std::optional<int> candidates =
            settings.has("candidates") ? std::optional(settings.count("candidates")) : std::nullopt;
        return SelectionRule{
            .make =
                [=](Server& server) { return std::make_unique<PowerOfChoice>(server, candidates); },
            .reads_values = true,
            .sends_the_model = true};
      });
  add_oort(registry);
  return registry;
}

}  // namespace starling
