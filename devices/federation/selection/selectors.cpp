#include "devices/federation/selection/selectors.h"

#include <algorithm>

#include "devices/federation/synchronous_server.h"

namespace starling {
namespace {

AskableClients::TraitsOf examples_in(const ClientPool& pool) {
  return [&pool](DeviceId client) {
    const auto examples = static_cast<double>(pool.profile_of(client).examples());
    return examples > 0 ? std::optional(ClientIndex::Traits{examples}) : std::nullopt;
  };
}

class PoissonSelector final : public ClientSelector {
 public:
  using ClientSelector::ClientSelector;

  Task<std::vector<DeviceId>> choose(int count) override {
    const RandomKey key = server().draw_key("clients");
    ClientPool& pool = server().pool();
    const double share = RoundParameters(server().settings()).poisson_share(count, pool.size());
    co_await pool.wait_until_any_can_be_asked();
    std::vector<DeviceId> clients;
    std::ranges::copy_if(pool.ids(), std::back_inserter(clients), [&](DeviceId client) {
      return Random(subkey(key, client)).uniform() < share && pool.can_ask(client);
    });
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
    const Random random(server().draw_key("clients"));
    co_await server().pool().wait_until_any_can_be_asked();
    clients_.update();
    co_return is_worth_a_pass(server().pool(), count) ? choose_in_one_pass(count, random)
                                                      : choose_one_by_one(count, random);
  }

 private:
  std::vector<DeviceId> choose_in_one_pass(int count, Random random) {
    std::vector<std::pair<DeviceId, double>> rest;
    for (const auto& [client, traits] : clients_.index().clients())
      rest.emplace_back(client, traits.front());
    std::ranges::stable_sort(rest, {}, &std::pair<DeviceId, double>::second);
    double total = clients_.index().total();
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
    return chosen;
  }

  /// It gives the same chances, by Brewer's method (Tillé, Sampling Algorithms, 2006).
  std::vector<DeviceId> choose_one_by_one(int count, Random random) {
    const ClientIndex& rest = clients_.index();
    std::vector<DeviceId> chosen;
    const auto take = [&](DeviceId client) {
      chosen.push_back(client);
      clients_.set_aside(client);
      --count;
    };
    while (rest.size() > 0) {
      const DeviceId largest = rest.heaviest(1, first_trait).front();
      if (rest.clients().at(largest).front() * count < rest.total()) break;
      take(largest);
    }
    spacing_ = count > 0 ? rest.total() / count : 0;
    while (count > 0 && rest.size() > 0) {
      const auto weight = [&](const ClientIndex::Traits& traits) {
        const double held = traits.front();
        return held * (rest.total() - held) / (rest.total() - (held * count));
      };
      take(rest.draw(1, weight, Random(random.bits())).front());
    }
    return chosen;
  }

  AskableClients clients_{server().pool(), examples_in(server().pool())};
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
    co_await server().pool().wait_until_any_can_be_asked();
    clients_.update();
    std::vector<DeviceId> candidates = clients_.draw(
        std::max(candidates_.value_or(2 * count), count), first_trait, Random(random.bits()));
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
  AskableClients clients_{server().pool(), examples_in(server().pool())};
};

}  // namespace

bool is_worth_a_pass(const ClientPool& pool, int count) {
  return pool.size() <= 1024 + (32 * std::int64_t{count});
}

AskableClients::AskableClients(ClientPool& pool, TraitsOf traits_of)
    : pool_(&pool), traits_of_(std::move(traits_of)), changed_(pool.ids()) {
  pool.on_each_change([this](DeviceId client) { changed_.push_back(client); });
}

void AskableClients::update() {
  for (const DeviceId client : std::exchange(changed_, {})) {
    if (const auto traits = pool_->can_ask(client) ? traits_of_(client) : std::nullopt) {
      index_.set(client, *traits);
    } else {
      index_.erase(client);
    }
  }
}

void AskableClients::set_aside(DeviceId client) {
  index_.erase(client);
  changed_.push_back(client);
}

std::vector<DeviceId> AskableClients::draw(int count, const ClientIndex::Weight& weight,
                                           Random random) const {
  if (count <= 0) return {};
  return is_worth_a_pass(*pool_, count) ? index_.draw_in_one_pass(count, weight, random)
                                        : index_.draw(count, weight, random);
}

Schema selection_parameter() {
  return {
      {.name = "selection",
       .type = Type::kStructure,
       .help =
           "How the server chooses clients; by default, uniform. See 'starling list selectors'.",
       .reader = "selectors"}};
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
