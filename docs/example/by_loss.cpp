// FedAvg that trains the candidates on whose data the model does worst. It follows Power-of-Choice
// (Cho, Wang and Joshi, AISTATS 2022), but draws the candidates uniformly.
#include <algorithm>

#include "devices/api.h"
#include "experiments/plugin.h"

using namespace starling;

namespace {

class HighestLoss final : public ClientSelector {
 public:
  using ClientSelector::ClientSelector;

  Task<std::vector<DeviceId>> choose(int count) override {
    ClientPool& pool = server().pool();
    const int wanted = std::max(count, server().settings().count("candidates"));
    const std::vector<DeviceId> candidates = co_await pool.draw(wanted);
    const LossRequest question{server().model()};
    const auto reports = co_await pool.poll<LossReport>(candidates, question);

    std::multimap<double, DeviceId, std::greater<>> by_loss;
    for (const auto& [client, report] : reports)
      by_loss.emplace(server().read_number(report.loss), client);
    std::vector<DeviceId> chosen;
    for (const auto& [loss, client] : by_loss) {
      if (std::ssize(chosen) < count) chosen.push_back(client);
    }
    co_return chosen;
  }
};

}  // namespace

void add_by_loss(Catalog& catalog) {
  Strategy strategy = synchronous_strategy();
  strategy.make_selector = select_by<HighestLoss>();
  strategy.reads_values = [](const Settings& /*settings*/) { return true; };
  const Schema own{{"candidates", Type::kInteger, "10", "How many report their loss.", kCount}};
  catalog.strategies.add({.name = "by-loss",
                          .summary = "FedAvg on the candidates with the highest loss.",
                          .parameters = SynchronousServer::parameters() + own},
                         strategy);
}

STARLING_PLUGIN(add_by_loss)
