#include "devices/privacy/differential_privacy.h"

#include <algorithm>

#include "devices/privacy/noisy_sum.h"
#include "models/privacy/noisy_steps.h"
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
    if (message.parts.size() != 1)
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

}  // namespace starling
