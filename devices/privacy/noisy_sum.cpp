#include "devices/privacy/noisy_sum.h"

namespace starling {

Task<std::vector<DeviceId>> NoisySum::begin(std::vector<DeviceId> clients, WeightOf weight_of) {
  if (!hidden_) return RoundSum::begin(std::move(clients), std::move(weight_of));
  return hidden_->begin(std::move(clients), [](DeviceId /*client*/) { return 1.0; });
}

void NoisySum::add(DeviceId client, Message upload) {
  ++uploads_;
  if (hidden_) {
    hidden_->add(client, std::move(upload));
  } else {
    // The client has clipped it too, but a codec can lengthen it again.
    changes_.add(protection::clipped(upload.part(), privacy_->clip));
  }
}

Task<std::optional<Weights>> NoisySum::finish(Time end) {
  if (hidden_) {
    if (const std::optional<Weights> mean = co_await hidden_->finish(end)) changes_.add(*mean);
  }
  has_overrun_period_ = has_overrun_period_ || server_->now() > end;
  // Privacy is spent only once the round is over.
  if (end > server_->now()) co_await server_->pause(end - server_->now());
  co_return release();
}

/// The sum plus noise, over the expected count of clients. That divisor must not depend on who
/// came, and a round with nobody has noise too.
Weights NoisySum::release() {
  const RoundParameters& rounds = server_->round_parameters();
  const int clients = server_->pool().size();
  const double share = rounds.poisson_share(server_->answers_wanted(), clients);
  const double expected =
      server_->choices().selection.is_poisson ? share * clients : server_->answers_wanted();
  // Once a round has outlasted its period, the number of rounds depends on who was sampled.
  const bool is_amplified =
      obstacle_to_amplification(rounds, server_->choices(), *privacy_).empty() &&
      !(privacy_->ends_by_the_clock && has_overrun_period_);
  *spent_ = {is_amplified ? share : 1, spent_->count + 1};

  const Weights zeros = 0 * server_->model();
  const Weights sum = (std::exchange(uploads_, 0) / expected) * changes_.take().value_or(zeros);
  Weights noisy = add_full_precision_noise(sum, privacy_->noise * privacy_->clip / expected,
                                           server_->draw_key("privacy"));
  noisy.value = detail::marked(noisy.value, false);
  // Not even the count of a client's steps may pass.
  noisy.lineage = Lineage::none();
  return with_parameters(noisy, server_->private_parameters(), zeros);
}

std::string obstacle_to_amplification(const RoundParameters& rounds, const SharedChoices& choices,
                                      const Privacy& privacy) {
  if (!choices.selection.is_poisson) return "strategy.selection is not poisson";
  if (!privacy.has_steady_clients) return "clients may go offline, or messages be lost";
  if (privacy.ends_by_the_clock && rounds.period == 0)
    return "under stop.time without strategy.period, the number of rounds depends on who was "
           "sampled";
  if (rounds.deadline != kNever) return "under a deadline, one client can crowd another out";
  return choices.make_round_sum ? "whether secure aggregation succeeds depends on who was chosen"
                                : "";
}

}  // namespace starling
