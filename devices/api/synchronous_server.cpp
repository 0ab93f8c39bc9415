#include "devices/api/synchronous_server.h"

#include <cmath>

#include "devices/delivery/shared_copy.h"
#include "devices/privacy/noisy_sum.h"
#include "devices/privacy/secure_sum.h"

namespace starling {
namespace {

int asked_in_reserve(const Settings& settings, int wanted) {
  return static_cast<int>(std::ceil((wanted * settings.number("over_selection")) - 1e-9));
}

}  // namespace

Schema SynchronousServer::parameters() {
  using enum Type;
  return Schema{
             {"clients_per_round",
              kInteger,
              "all",
              "Drawn anew each round from those online, without replacement. For a share of the "
              "clients, use fraction.",
              kCount,
              {"all"}},
             {"fraction",
              kNumber,
              kUnset,
              "The share of the clients in a round, in place of clients_per_round. It is rounded "
              "to the nearest count, and at least one.",
              {.max = 1, .open_min = true}},
             {"over_selection",
              kNumber,
              "0",
              "This share more are asked, and the round ends when clients_per_round have answered.",
              {.max = 100}},
             {"deadline", kTime, kUnset,
              "The round ends after this long, with the uploads that have arrived.", kPositive},
             {"partial_work", kFlag, "false",
              "Clients take only the steps that let them upload by the deadline, on a link taken "
              "to be free."},
             {"period", kTime, "0", "Rounds start no more often than this."}} +
         aggregator_parameter() + selection_parameter() + secure_aggregation_parameter();
}

SynchronousServer::SynchronousServer(const DeviceSetup& setup)
    : Server(setup),
      has_momentum_(setup.strategy->has_server_momentum &&
                    setup.strategy->has_server_momentum(settings())) {
  if (privacy().level == Privacy::Level::kClient) noisy_sum_ = std::make_unique<NoisySum>(*this);
  if (choices().secure_aggregation)
    secure_sum_ = std::make_unique<SecureSum>(*this, *choices().secure_aggregation);
  if (choices().downlink && choices().downlink->sends_changes)
    shared_copy_ = std::make_unique<SharedCopy>(pool(), model_, full_bits());
}

SynchronousServer::~SynchronousServer() = default;

int SynchronousServer::answers_wanted() const { return size_of_a_round(settings(), pool().size()); }

Task<> SynchronousServer::run() {
  while (true) {
    co_await play_round();
    co_await finish_round();
  }
}

Task<> SynchronousServer::play_round() {
  int wanted = answers_wanted();
  std::vector<DeviceId> chosen =
      co_await choose_clients(wanted + asked_in_reserve(settings(), wanted));
  if (choices().selection.is_poisson) wanted = static_cast<int>(chosen.size());
  Time end = later(now(), settings().time("period"));
  if (secure_sum_) chosen = co_await secure_sum_->start(weights_of(chosen));
  if (shared_copy_) shared_copy_->add(packed_difference(model_ - shared_copy_->numbers()));
  // The velocity carries on what was not sent. To send it later as well would make the model swing.
  if (shared_copy_ && has_momentum_)
    model_ = with_parameters(shared_copy_->numbers(), private_parameters(), model_);
  const Time deadline = deadline_from_now();
  const bool tells_deadline = settings().flag("partial_work") && deadline != kNever;
  invite(chosen, {round(), tells_deadline ? static_cast<double>(deadline) : -1, model_});
  int answers = 0;
  while (answers < wanted) {
    std::optional<Reply> reply = co_await pool().next_reply(deadline);
    if (!reply) break;
    if (!reply->message) continue;
    gather_upload(reply->from, std::move(*reply->message));
    ++answers;
  }
  pool().hang_up();
  // A real server cannot tell a client that dropped out from a slow one.
  if (deadline != kNever && deadline > now() &&
      answers < std::min<int>(wanted, static_cast<int>(chosen.size()))) {
    end = std::max(end, deadline);
    if (secure_sum_) co_await pause(deadline - now());
  }
  if (secure_sum_) {
    const std::optional<Weights> mean = co_await secure_sum_->finish();
    if (mean && noisy_sum_) noisy_sum_->add_mean(*mean);
    if (mean && !noisy_sum_) changes_.add(*mean);
  }
  has_overrun_period_ = has_overrun_period_ || now() > end;
  if (end > now()) co_await pause(end - now());
  if (noisy_sum_) take_noisy_sum(answers);
  co_await conclude_round();
}

std::map<DeviceId, double> SynchronousServer::weights_of(
    const std::vector<DeviceId>& clients) const {
  std::map<DeviceId, double> weights;
  for (const DeviceId client : clients) {
    weights[client] =
        noisy_sum_ ? 1 : weight_of(static_cast<double>(pool().profile_of(client).examples()));
  }
  return weights;
}

void SynchronousServer::gather_upload(DeviceId client, Message upload) {
  if (secure_sum_) {
    secure_sum_->add(client, upload);
  } else if (noisy_sum_) {
    noisy_sum_->add(upload.part());
  } else {
    if (upload.kind == MessageKind::kUpdate && !upload.fields.empty())
      upload.fields.front() = weight_of(upload.fields.front());
    take_upload(client, upload);
  }
}

void SynchronousServer::take_noisy_sum(int uploads) {
  const double share = poisson_share(*this, answers_wanted());
  const double expected = choices().selection.is_poisson ? share * pool().size() : answers_wanted();
  changes_.add(noisy_sum_->take(uploads, expected, private_parameters()));
  // Once a round has outlasted its period, the number of rounds depends on who was sampled.
  const bool is_amplified = obstacle_to_amplification(settings(), choices(), privacy()).empty() &&
                            !(privacy().ends_by_the_clock && has_overrun_period_);
  count_noisy_sum(is_amplified ? share : 1);
}

Task<> SynchronousServer::conclude_round() {
  if (const std::optional<Weights> change = changes_.take()) advance(*change);
  co_return;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): overrides change it.
void SynchronousServer::invite(const std::vector<DeviceId>& clients, TrainingRequest request) {
  const Message message = pack(request);
  for (const DeviceId client : clients) pool().ask(client, message);
}

int size_of_a_round(const Settings& settings, int clients) {
  if (settings.has("fraction"))
    return std::max(1, static_cast<int>(std::lround(settings.number("fraction") * clients)));
  return settings.is("clients_per_round", "all") ? clients : settings.count("clients_per_round");
}

double poisson_share(const Server& server, int wanted) {
  if (server.settings().has("fraction")) return server.settings().number("fraction");
  return std::min(1.0, 1.0 * wanted / server.pool().size());
}

std::string obstacle_to_amplification(const Settings& settings, const SharedChoices& choices,
                                      const Privacy& privacy) {
  if (!choices.selection.is_poisson) return "strategy.selection is not poisson";
  if (!privacy.has_steady_clients) return "clients may go offline, or messages be lost";
  if (privacy.ends_by_the_clock && settings.time("period") == 0)
    return "under stop.time without strategy.period, the number of rounds depends on who was "
           "sampled";
  if (settings.has("deadline")) return "under a deadline, one client can crowd another out";
  return choices.secure_aggregation
             ? "whether secure aggregation succeeds depends on who was chosen"
             : "";
}

void check_client_count(const Settings& settings, const char* key, const StrategyScope& scope) {
  if (settings.is(key, "all") || settings.count(key) <= scope.devices) return;
  settings.fail(key, "is more than the " + std::to_string(scope.devices) + " clients");
}

void check_synchronous(const Settings& settings, const StrategyScope& scope) {
  check_client_count(settings, "clients_per_round", scope);
  if (settings.has("fraction") && !settings.is("clients_per_round", "all"))
    settings.fail("fraction", "and clients_per_round both set the size of a round; give one");
  if (settings.flag("partial_work") && !settings.has("deadline"))
    settings.fail("partial_work", "needs a deadline");
  const Node* selection =
      settings.has("selection") ? settings.node("selection").find("name") : nullptr;
  if (selection != nullptr && selection->is("poisson") && settings.number("over_selection") > 0)
    settings.fail("over_selection",
                  "needs rounds of a fixed size, which poisson selection does not give");
  if (settings.number("over_selection") > 0 &&
      size_of_a_round(settings, scope.devices) == scope.devices)
    settings.fail("over_selection",
                  "has no effect, since every client is in every round; give clients_per_round");
  check_secure_aggregation(settings, size_of_a_round(settings, scope.devices));
}

PassingModels models_of_a_round(const Settings& settings, int clients) {
  const int wanted = size_of_a_round(settings, clients);
  return {.requests = std::min(clients, wanted + asked_in_reserve(settings, wanted)),
          .gathered = wanted};
}

}  // namespace starling
