#include "devices/federation/round_parameters.h"

#include <cmath>

#include "devices/api/selection.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

std::optional<int> count_unless_all(const Settings& settings, const char* key) {
  return settings.is(key, "all") ? std::nullopt : std::optional(settings.count(key));
}

void check_client_count(const Settings& settings, const char* key, int clients) {
  if (count_unless_all(settings, key) > clients)
    settings.fail(key, text("is more than the {} clients", clients));
}

}  // namespace

Schema RoundParameters::schema() {
  using enum Type;
  return {{"clients_per_round", kInteger, "all",
           "Drawn anew each round from those online, without replacement. For a share of the "
           "clients, use fraction.",
           kCount, one_of("all")},
          {"fraction", kNumber, kUnset,
           "The share of the clients in a round, in place of clients_per_round. It is rounded "
           "to the nearest count, and at least one.",
           kPositiveShare},
          {"over_selection", kNumber, "0",
           "This share more are asked, and the round ends when clients_per_round have answered.",
           from_to(0, 100)},
          {"deadline", kTime, kUnset,
           "The round ends after this long, with the uploads that have arrived.", kPositive},
          {"partial_work", kFlag, "false",
           "Clients take only the steps that let them upload by the deadline, on a link taken "
           "to be free."},
          {"period", kTime, "0", "Rounds start no more often than this."}};
}

RoundParameters::RoundParameters(const Settings& settings)
    : clients_per_round(count_unless_all(settings, "clients_per_round")),
      fraction(settings.has("fraction") ? std::optional(settings.number("fraction"))
                                        : std::nullopt),
      over_selection(settings.number("over_selection")),
      deadline(settings.has("deadline") ? settings.time("deadline") : kNever),
      partial_work(settings.flag("partial_work")),
      period(settings.time("period")) {}

void RoundParameters::check(const Settings& settings, int clients) {
  const RoundParameters own(settings);
  check_client_count(settings, "clients_per_round", clients);
  if (own.fraction && own.clients_per_round)
    settings.fail("fraction", "and clients_per_round both set the size of a round; give one");
  if (own.partial_work && own.deadline == kNever) settings.fail("partial_work", "needs a deadline");
  if (own.over_selection > 0 && own.size(clients) == clients)
    settings.fail("over_selection",
                  "has no effect, since every client is in every round; give clients_per_round");
}

int RoundParameters::size(int clients) const {
  return fraction ? std::max(1, static_cast<int>(std::lround(*fraction * clients)))
                  : clients_per_round.value_or(clients);
}

int RoundParameters::asked_for(int wanted) const {
  return wanted + static_cast<int>(std::ceil((wanted * over_selection) - 1e-9));
}

double RoundParameters::poisson_share(int wanted, int clients) const {
  return fraction.value_or(std::min(1.0, 1.0 * wanted / clients));
}

std::optional<RoundParameters> rounds_of(const Chosen<Strategy>& strategy) {
  if (strategy.maker->as<SynchronousStrategy>() == nullptr) return std::nullopt;
  return RoundParameters(strategy.settings);
}

Schema AsynchronousParameters::schema() {
  return selection_parameter() +
         Schema{
             {"concurrency", Type::kInteger, "all", "Clients that train at once.", kCount, {"all"}},
             {"staleness_exponent", Type::kNumber, "0.5",
              "An update that missed t changes weighs (1 + t)^-this."}};
}

AsynchronousParameters::AsynchronousParameters(const Settings& settings)
    : concurrency(count_unless_all(settings, "concurrency")),
      staleness_exponent(settings.number("staleness_exponent")) {}

void AsynchronousParameters::check(const Settings& settings, int clients) {
  check_client_count(settings, "concurrency", clients);
}

PassingModels PassingModels::of(const Chosen<Strategy>& strategy, int devices) {
  const Settings& settings = strategy.settings;
  if (const auto* kind = strategy.maker->as<SynchronousStrategy>()) {
    const RoundParameters rounds(settings);
    const int wanted = rounds.size(devices);
    const bool asks_all = strategy.maker->has(&SynchronousStrategy::asks_all_clients, settings);
    return {asks_all ? devices : std::min(devices, rounds.asked_for(wanted)), wanted,
            kind->vectors_in_a_message};
  }
  if (const auto* kind = strategy.maker->as<AsynchronousStrategy>()) {
    return {AsynchronousParameters(settings).concurrency.value_or(devices),
            kind->updates_in_a_round ? kind->updates_in_a_round(settings) : 1};
  }
  const auto* kind = strategy.maker->as<ContactStrategy>();
  return {.gathered = kind != nullptr && kind->models_gathered
                          ? kind->models_gathered(settings, devices)
                          : 0};
}

}  // namespace starling
