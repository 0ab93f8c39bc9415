#include "devices/api/synchronous_server.h"

#include <cmath>

namespace starling {
namespace {

int answers_wanted(const Settings& settings, int clients) {
  if (settings.has("fraction"))
    return std::max(1, static_cast<int>(std::lround(settings.number("fraction") * clients)));
  return settings.is("clients_per_round", "all") ? clients : settings.count("clients_per_round");
}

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
         aggregator_parameter();
}

Task<> SynchronousServer::run() {
  while (true) {
    co_await play_round();
    co_await finish_round();
  }
}

Task<> SynchronousServer::play_round() {
  const int wanted = answers_wanted(settings(), pool().size());
  const std::vector<DeviceId> chosen =
      co_await choose_clients(wanted + asked_in_reserve(settings(), wanted));
  const Time deadline =
      settings().has("deadline") ? later(now(), settings().time("deadline")) : kNever;
  Time end = later(now(), settings().time("period"));
  const bool tells_deadline = settings().flag("partial_work") && deadline != kNever;
  invite(chosen, {round(), tells_deadline ? static_cast<double>(deadline) : -1, model_});
  int answers = 0;
  while (answers < wanted) {
    const std::optional<Reply> reply = co_await pool().next_reply(deadline);
    if (!reply) break;
    if (!reply->message) continue;
    take_upload(reply->from, *reply->message);
    ++answers;
  }
  pool().hang_up();
  // A real server cannot tell a client that dropped out from a slow one.
  if (deadline != kNever && answers < std::min<int>(wanted, static_cast<int>(chosen.size())))
    end = std::max(end, deadline);
  if (end > now()) co_await pause(end - now());
  co_await conclude_round();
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
}

PassingModels models_of_a_round(const Settings& settings, int clients) {
  const int wanted = answers_wanted(settings, clients);
  return {.requests = std::min(clients, wanted + asked_in_reserve(settings, wanted)),
          .gathered = wanted};
}

}  // namespace starling
