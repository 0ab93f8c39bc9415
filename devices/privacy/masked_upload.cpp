#include "devices/privacy/masked_upload.h"

#include <algorithm>

namespace starling {
namespace {

class KeyHolder final : public ClientHalf {
 public:
  std::optional<Message> answer(Outbox& outbox, const Message& question) override {
    if (const auto request = question.as<KeyRequest>()) {
      session_ = request->session;
      return outbox.pack(PublicKeys{{kPublicKeysBytes}});
    }
    if (const auto keys = question.as<NeighboursKeys>(); keys && keys->session == session_)
      return outbox.pack(SealedShares{{kSealedShareBytes * keys->neighbours}});
    const auto request = question.as<UnmaskingRequest>();
    if (!request || request->session != session_) return std::nullopt;
    // It also holds a share of its own seed.
    const std::int64_t dropped = std::ssize(request->neighbours) - request->uploaded;
    return outbox.pack(OpenedShares{
        {(kShareOfSeedBytes * (request->uploaded + 1)) + (kShareOfKeyBytes * dropped)}});
  }

  bool join(const Message& request) override {
    return request.expect<MaskedTrainingRequest>().order.session == session_;
  }

  void check(const Message& upload) const override {
    if (upload.parts.size() != 1)
      throw std::invalid_argument(
          "it uploads further vectors, but secure aggregation protects only its change");
  }

 private:
  std::optional<std::int64_t> session_;  ///< The one whose keys it holds. A crash loses them.
};

}  // namespace

protection::Masks masks_of(std::int64_t session, DeviceId client,
                           const std::vector<DeviceId>& neighbours) {
  const auto key_shared_with = [&](DeviceId other) {
    return subkey(subkey(session, std::min(client, other)), std::max(client, other));
  };
  protection::Masks masks{.added = {key_shared_with(client)}};
  for (const DeviceId other : neighbours)
    (client < other ? masks.added : masks.subtracted).push_back(key_shared_with(other));
  return masks;
}

DeliveryStage masking_stage(const SecureAggregationParameters& parameters) {
  return sender_stage(DeliveryStage::Place::kMask, [=](Departure& leaving) {
    if (leaving.request == nullptr) return;
    const MaskingOrder order = leaving.request->expect<MaskedTrainingRequest>().order;
    Participant& client = *leaving.sender;
    Message::Part& part = leaving.part;
    if (parameters.cuts_off)
      client.log_metric("secure_aggregation_cuts",
                        protection::count_beyond(part.numbers, parameters.range));
    leaving.unconfirmed->first_part = part.numbers;
    part.encoding = {Codec::kMasked, 32};
    part.decoded.reset();
    part.numbers = protection::masked(
        part.numbers, {.range = parameters.range,
                       .scale = order.scale,
                       .rounds_towards_zero = parameters.rounds_towards_zero,
                       .rounding_key = client.draw_key("rounding"),
                       .masks = masks_of(order.session, client.id(), order.neighbours),
                       .cuts_off = parameters.cuts_off});
  });
}

std::unique_ptr<ClientHalf> make_key_holder() { return std::make_unique<KeyHolder>(); }

}  // namespace starling
