#include "devices/privacy/differential_privacy.h"

#include <algorithm>

#include "models/privacy/accountant.h"
#include "sim/io/strings.h"

namespace starling {

std::set<NoisySums> DifferentialPrivacy::spent() const {
  std::set<NoisySums> all;
  for (const auto& [device, sums] : sums_) all.insert(sums);
  for (const std::vector<DeviceId>& holders : *co_holders_) {
    // The largest share among them bounds that of every sum.
    NoisySums together{.share = 0};
    for (const DeviceId id : holders) {
      if (const auto own = sums_.find(id); own != sums_.end())
        together = {std::max(together.share, own->second.share),
                    together.count + own->second.count};
    }
    all.insert(together);
  }
  std::erase_if(all, [](const NoisySums& sums) { return sums.count == 0; });
  return all;
}

/// Peers and servers see these counts, so they must say no more than how many examples there are.
void DifferentialPrivacy::censor(Profile& profile) const {
  const std::int64_t examples = profile.examples();
  std::ranges::fill(profile.label_counts, 0);
  profile.label_counts.front() = examples;
  profile.shows_labels = false;
}

std::unique_ptr<RoundSum> DifferentialPrivacy::round_sum(SynchronousServer& server,
                                                         std::unique_ptr<RoundSum> chosen) {
  if (!is_for_clients()) return chosen;
  return std::make_unique<NoisySum>(server, *privacy_, sums_[server.id()], std::move(chosen));
}

/// However a client comes by its change, that is clipped and gains noise. All else that it says
/// from then on is private.
bool DifferentialPrivacy::lets_read(const Participant& device, const LazyNumber& number) {
  if (!is_for_clients() || device.is_server()) return false;
  if (number.value.is_private()) readers_.emplace(device.id(), device.life());
  return true;
}

bool DifferentialPrivacy::knows_secrets(const Participant& device) const {
  return readers_.contains({device.id(), device.life()});
}

void DifferentialPrivacy::check_message(const Participant& sender, const Message& message) const {
  const auto refuse = [&](const std::string& cause) {
    throw RunError({sender.id(), sender.now()}, cause);
  };
  // An upload alone may travel while it is private, and it stays so until the server has added
  // noise.
  if (is_for_clients() && message.unconfirmed) {
    const std::optional<TrainingResult> result = message.as<TrainingResult>();
    if (message.parts.size() != 1 || (result && !result->numbers.empty()))
      refuse("it uploads further vectors, but privacy protects only its change");
    return;
  }
  const auto holds_private = [](const auto& members, auto handle) {
    return std::ranges::any_of(members, [&](const auto& member) {
      return std::invoke(handle, member).value.is_private();
    });
  };
  const bool says_something =
      !message.fields.empty() || !message.parts.empty() || !message.lazy_fields.empty();
  if (holds_private(message.parts, &Message::Part::numbers) ||
      holds_private(message.lazy_fields, std::identity()) ||
      holds_private(message.attachments, &Message::Attachment::examples) ||
      (says_something && knows_secrets(sender))) {
    refuse(
        text("its message '{}' comes from private examples without noise, which epsilon does not "
             "cover. {}",
             name_of(message.kind),
             is_for_clients()
                 ? "Under privacy for clients, only the mean of a round's changes may be used"
                 : "Under privacy for examples, only gradients and trained models may be sent"));
  }
}

/// Under privacy for clients, ε is about the servers' models alone.
void DifferentialPrivacy::check_model(const Participant& device) const {
  if (!device.model().value.is_private() || (is_for_clients() && !device.is_server())) return;
  throw RunError(
      {device.id(), device.now()},
      "its model comes from private examples without noise, which epsilon does not cover");
}

/// In the time that it takes, a Poisson sample counts with its expected size.
std::int64_t DifferentialPrivacy::examples_worked_on(const Batches& batches,
                                                     std::int64_t examples) const {
  return batches.count * (batches.size == kFullBatch ? examples : std::min(batches.size, examples));
}

void DifferentialPrivacy::note_batches(const Participant& device, const Batches& batches,
                                       std::int64_t examples) {
  // Each noisy sum is counted as if it had a sample of its own.
  if (batches.repeats > 1)
    throw std::invalid_argument(
        "privacy would not hold if it were to take several gradients on one minibatch");
  if (device.has_crashed()) return;
  NoisySums& sums = sums_[device.id()];
  sums = {sampled_share(batches, examples), sums.count + batches.count};
}

Weights DifferentialPrivacy::estimate(const Weights& model, const Examples& examples,
                                      const Batches& batch, const Loss& loss) const {
  return noisy_gradient(model, examples, batch, loss, *privacy_);
}

Weights DifferentialPrivacy::train(Optimizer& optimizer, const Weights& model,
                                   const Examples& examples, const Batches& batches,
                                   const Loss& loss, double gain,
                                   const Correction& correction) const {
  return train_with_noise(optimizer, model, examples, batches, loss, *privacy_, gain, correction);
}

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
